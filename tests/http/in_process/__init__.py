"""Tests that need control of the connection, the peer or the server's traits."""

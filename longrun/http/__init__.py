"""The HTTP contract, written once. It knows nothing of ASGI, WSGI or any framework."""

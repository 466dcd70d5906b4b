"""The apps that several groups call."""

"""What `{% load longrun %}` finds."""

"""`{% longrun_key %}`, which writes a form's key field."""

from django.template import Library

from longrun import key_field

register = Library()
register.simple_tag(lambda: key_field(), name="longrun_key")

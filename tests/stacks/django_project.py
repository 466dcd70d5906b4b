"""A Django project inside the test process. Its one view is whichever a test chose last."""

import django
from django.conf import settings
from django.urls import clear_url_caches, re_path

urlpatterns = []


def configure():
    if not settings.configured:
        settings.configure(
            SECRET_KEY="for these tests alone",
            ALLOWED_HOSTS=["*"],
            ROOT_URLCONF=__name__,
            LOGGING_CONFIG=None,
            TIME_ZONE=None,  # Or Django sets the zone of the whole process.
            USE_TZ=False,
            INSTALLED_APPS=[f"django.contrib.{it}" for it in ("auth", "contenttypes", "sessions")],
            PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
            DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        )
        django.setup()


def serving(view, get_application, longrun):
    configure()
    urlpatterns[:] = [re_path("", view)]
    clear_url_caches()
    return get_application(longrun)

import django
from django.conf import settings

from tests.browsers import shop

settings.configure(
    SECRET_KEY="for tests",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF="tests.browsers.django_views",
    LOGIN_URL="login",
    STATIC_URL="/admin/static/",
    SESSION_COOKIE_NAME="visit",
    INSTALLED_APPS=[
        *(
            f"django.contrib.{it}"
            for it in ["admin", "auth", "contenttypes", "messages", "sessions"]
        ),
        "longrun.django",
    ],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
    DATABASES={
        "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": shop.FOLDER / "site.db"}
    },
)
django.setup()


def application():
    from django.core.management import call_command

    from longrun.django import get_wsgi_application, session_user

    call_command("migrate", verbosity=0, skip_checks=True)
    return get_wsgi_application(shop.longrun(session_user()))


app = application()

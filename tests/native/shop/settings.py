"""A Django project with DRF and the admin, which `test_django.py` runs in other processes."""

import os

SECRET_KEY = "long enough to seal a request"
ROOT_URLCONF = "tests.native.shop.urls"
WSGI_APPLICATION = "tests.native.shop.wsgi.application"
LANGUAGE_CODE, LANGUAGES = "en", [("en", "English"), ("de", "German")]
STATIC_URL = "/static/"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "ATOMIC_REQUESTS": True}}
DATABASES["default"]["NAME"] = ":memory:"
REAL_STORE = f"sqlite:///{os.environ['SHOP_FOLDER']}/real.db"
INSTALLED_APPS = [
    *(f"django.contrib.{it}" for it in ("admin", "auth", "contenttypes", "messages", "sessions")),
    "rest_framework",
    "rest_framework.authtoken",
    "longrun.django",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
_PROCESSORS = ["django.template.context_processors.request"]
_PROCESSORS += [f"django.contrib.{it}.context_processors.{it}" for it in ("auth", "messages")]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": _PROCESSORS},
    }
]

from django.conf import settings

from longrun import Longrun
from longrun.django import drf_user, get_wsgi_application

lr = Longrun(settings.REAL_STORE, identify=drf_user())
application = get_wsgi_application(lr)

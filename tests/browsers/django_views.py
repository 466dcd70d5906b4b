from django.contrib import admin, auth, messages
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect
from django.template import engines
from django.urls import path

from longrun import as_job
from tests.browsers import shop


def fields(request):
    template = "{% load longrun %}{% csrf_token %}{% longrun_key %}"
    return engines["django"].from_string(template).render({}, request)


def home(request):
    shown = map(str, messages.get_messages(request))
    return HttpResponse(shop.home(fields(request), shown, get_token(request)))


def login(request):
    auth.logout(request)
    if name := request.GET.get("user"):
        auth.login(request, User.objects.create(username=name, is_staff=True, is_superuser=True))
    return HttpResponse("Sign in")


def order(request):
    if request.POST["item"] == "tea":  # The old session is gone for as long as the job runs.
        request.session.cycle_key()
    shop.work(request.COOKIES)
    if not request.POST["item"] or request.GET:
        return HttpResponse(shop.form(fields(request), note="Name an item"))
    content = b"".join(it.read() for it in request.FILES.values()).decode()
    messages.success(request, f"Ordered {request.POST['item']}{content}")
    return redirect("/")


def report(request):
    shop.work(request.COOKIES)
    return HttpResponse(shop.CSV, headers=shop.AS_A_FILE)


def widget(request):
    shop.work(request.COOKIES)
    _, status, headers = shop.WIDGETS[request.GET["as"]]
    return HttpResponse("" if status == 204 else "<i>new</i>", status=status, headers=headers)


@as_job()
def export(model_admin, request, queryset):
    return report(request)


admin.site.add_action(export)
urlpatterns = [
    path("", home),
    path("htmx.js", lambda request: HttpResponse(shop.HTMX, "text/javascript")),
    path("login", login, name="login"),
    path("shop/order", order),
    path("shop/report", report),
    path("shop/brief", report),
    path("shop/widget", widget),
    path("admin/", admin.site.urls),
]

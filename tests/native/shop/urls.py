from contextlib import nullcontext

from django.conf.urls.i18n import i18n_patterns
from django.contrib import admin
from django.contrib.auth.decorators import login_required
from django.contrib.auth.mixins import LoginRequiredMixin
from django.contrib.auth.models import Group
from django.db import transaction
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import include, path, re_path, register_converter
from django.urls.converters import IntConverter
from django.utils.decorators import method_decorator
from django.views import View
from django.views.generic import FormView
from rest_framework import generics, routers, viewsets
from rest_framework.authentication import BaseAuthentication, TokenAuthentication
from rest_framework.decorators import action, api_view, authentication_classes
from rest_framework.response import Response

from longrun import Kind, as_job, current_job, limited, step


class Orders(viewsets.ViewSet):
    @limited("9/hour")
    def retrieve(self, request, pk, format=None):
        return Response(pk)

    @action(detail=False, methods=["post"])
    @as_job(Kind("export"))
    @limited("9/hour")
    def export(self, request, format=None):
        return Response([request.user.username, Group.objects.count(), request.data.get("year")])

    @export.mapping.get
    def exports_so_far(self, request, format=None):
        return Response([])


def add_group(name):
    step("add", lambda: Group.objects.create(name=name).pk)
    return f"{step('count', Group.objects.count)} after {current_job().attempt}"


@transaction.non_atomic_requests
@api_view(["POST"])
@as_job(Kind("add", resumable=True))
def resumable(request):
    with transaction.atomic() if request.data.get("atomic") else nullcontext():
        return Response(add_group(request.user.username))


class Imports(generics.CreateAPIView):
    @as_job()
    def create(self, request):
        return Response("imported")


@api_view(["POST"])
@authentication_classes([TokenAuthentication])
@as_job()
def by_token(request):
    return Response(request.user.username)


@as_job()
@login_required
@limited("9/hour")
def report(request, **_):
    return StreamingHttpResponse(["a", "b"])


@method_decorator(limited("9/hour"), name="dispatch")
class Statement(View):
    def get(self, request):
        return HttpResponse("form")

    @as_job()
    def post(self, request):
        return HttpResponse("sent")


class OwnStatement(LoginRequiredMixin, Statement):
    @method_decorator(login_required)
    def post(self, request):
        return super().post(request)


class QuickStatement(Statement):
    def post(self, request):
        return HttpResponse("quick")


class Survey(FormView):
    @limited("9/hour")
    def post(self, request, year):
        return HttpResponse("thanks")


class Prices(generics.UpdateAPIView):
    @limited("9/hour")
    def update(self, request, **_):
        return Response("updated")


class AsGroup(BaseAuthentication):
    def authenticate(self, request):
        if group := Group.objects.filter(name=request.headers.get("X-Group")).first():
            group.is_authenticated = True
            return group, None
        return None


@api_view(["POST"])
@authentication_classes([AsGroup])
@as_job()
def by_group(request):
    return Response(request.user.name)


class GroupAdmin(admin.ModelAdmin):
    actions = ("export", "count", "copy")

    @as_job()
    @admin.action(description="Export")
    def export(self, request, groups):
        return HttpResponse(",".join(it.name for it in groups))

    @as_job(Kind("copy", resumable=True))
    def copy(self, request, groups):
        return HttpResponse(add_group(request.user.username))

    def count(self, request, groups):
        return HttpResponse(len(groups))


admin.site.unregister(Group)
admin.site.register(Group, GroupAdmin)
by_regex, by_path = routers.DefaultRouter(), routers.DefaultRouter(use_regex_path=False)
for router in (by_regex, by_path):
    router.register("orders", Orders, basename="order")
register_converter(IntConverter, "four-digits")
urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/", include(by_regex.urls)),
    path("v2/", include((by_path.urls, "v2"))),
    path("imports/", Imports.as_view()),
    path("by-token/", by_token),
    path("resumable/", resumable),
    path("statement/", Statement.as_view()),
    path("statement/own/", OwnStatement.as_view()),
    path("statement/quick/", QuickStatement.as_view()),
    path("survey/<four-digits:year>/", Survey.as_view()),
    path("prices/", Prices.as_view()),
    path("by-group/", by_group),
    re_path(r"^reports/(?:daily|weekly)/$", report),
    path("reports/monthly/", lambda request: HttpResponse("quick")),
    *i18n_patterns(path("report/", report)),
]

from django.conf.urls.i18n import i18n_patterns
from django.contrib import admin
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import Group
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import include, path, re_path
from django.utils.decorators import method_decorator
from django.views import View
from rest_framework import generics, routers, viewsets
from rest_framework.authentication import TokenAuthentication
from rest_framework.decorators import action, api_view, authentication_classes
from rest_framework.response import Response

from longrun import Kind, as_job, limited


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


class GroupAdmin(admin.ModelAdmin):
    actions = ("export", "count")

    @as_job()
    @admin.action(description="Export")
    def export(self, request, groups):
        return HttpResponse(",".join(it.name for it in groups))

    def count(self, request, groups):
        return HttpResponse(len(groups))


admin.site.unregister(Group)
admin.site.register(Group, GroupAdmin)
by_regex, by_path = routers.DefaultRouter(), routers.DefaultRouter(use_regex_path=False)
for router in (by_regex, by_path):
    router.register("orders", Orders, basename="order")
urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/", include(by_regex.urls)),
    path("v2/", include((by_path.urls, "v2"))),
    path("imports/", Imports.as_view()),
    path("by-token/", by_token),
    path("statement/", Statement.as_view()),
    re_path(r"^reports/(?:daily|weekly)/$", report),
    path("reports/monthly/", lambda request: HttpResponse("quick")),
    *i18n_patterns(path("report/", report)),
]

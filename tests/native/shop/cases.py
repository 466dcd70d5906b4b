"""For Django's own runner."""

from unittest.mock import patch

import httpx2
from django.contrib.auth.models import Group, User
from django.db import connection
from rest_framework.authtoken.models import Token
from rest_framework.test import APIClient

from longrun import ConfigError, Kind
from longrun.django import LiveServerTestCase, TestCase, get_asgi_application, through_longrun
from longrun.testing import crash_at
from tests.native.calls import SOON, WAIT, seen
from tests.native.shop.wsgi import lr
from tests.stacks.servers import on_uvicorn

GROUPS = "/admin/auth/group/"
NOT_ATOMIC = patch.dict(connection.settings_dict, ATOMIC_REQUESTS=False)


class Shop(TestCase):
    @classmethod
    def setUpTestData(cls):
        cls.ann = User.objects.create_superuser("ann", password="secret")
        cls.group = Group.objects.create(name="staff")
        lr.jobs.run(Kind("sum"), sum, [1, 2])  # Not on the real store either.

    def setUp(self):
        self.client.force_login(self.ann)

    def test_format_suffixes_and_routers_share_a_bucket(self):
        paths = ("/api/orders/export/", "/api/orders/export.json", "/v2/orders/export.json")
        answers = [self.client.post(it, {"year": "2027"}) for it in paths]
        assert [*map(seen, answers)] == [(True, 8), (True, 7), (True, 6)]
        assert answers[1].data == answers[1].json() == ["ann", 1, "2027"]

    def test_a_key_holds_on_every_url(self):
        key = {"Idempotency-Key": "once"}
        assert seen(self.client.post("/api/orders/export/", headers=key)) == (True, 8)
        replay = self.client.post("/api/orders/export/", headers=key)
        assert (replay.json()[0], replay["Idempotent-Replayed"]) == ("ann", "true")
        assert self.client.post("/api/orders/export.json", headers=key).status_code == 409

    def test_similar_paths_are_left_alone(self):
        assert seen(self.client.get("/api/orders/7.json")) == (False, 8)
        for path in ("/api/orders/export/", "/api/orders/export.json", "/reports/monthly/"):
            assert seen(self.client.get(path)) == (False, None)
        assert seen(self.client.options("/api/orders/export/")) == (False, None)

    def test_languages_and_regular_expressions(self):
        paths = ("/en/report/", "/de/report/", "/reports/weekly/", "/report/", "/fr/report/")
        found = [seen(self.client.get(it)) for it in paths]
        assert found == [(True, 8), (True, 7), (True, 6), (False, None), (False, None)]
        assert self.client.get("/report/", follow=True).content == b"ab"

    def test_view_classes(self):
        assert seen(self.client.get("/statement/")) == (False, 8)
        assert seen(self.client.post("/statement/")) == (True, 7)
        assert seen(self.client.post("/imports/")) == (True, None)

    def test_an_override_keeps_the_marks_that_it_calls(self):
        assert seen(self.client.post("/statement/own/")) == (True, 8)
        assert seen(self.client.post("/statement/quick/")) == (False, 7)

    def test_a_method_that_the_framework_passes_on_keeps_the_marks(self):
        answers = [self.client.put("/prices/"), self.client.patch("/prices/")]
        answers += [self.client.post("/survey/2027/"), self.client.put("/survey/2027/")]
        assert [seen(it)[1] for it in answers] == [8, 7, 8, 7]

    def test_callers_of_two_models_with_one_primary_key_are_kept_apart(self):
        Group.objects.update_or_create(pk=self.ann.pk, defaults={"name": "robots"})
        poll = f"/jobs/{self.client.post('/imports/')['X-Job-Id']}"
        self.client.logout()
        assert self.client.get(poll, headers={"X-Group": "robots"}).status_code == 404
        assert self.client.post("/by-group/", headers={"X-Group": "robots"}).json() == "robots"

    def test_one_admin_action_is_a_job(self):
        def act(*names, **more):
            form = {"action": names, "_selected_action": self.group.pk, **more}
            answer = self.client.post(GROUPS, form)
            return seen(answer)[0], answer.content

        assert act("export") == act("count", "export", index=1) == (True, b"staff")
        assert act("count") == act("count", "export", index=0) == (False, b"1")
        assert act("count", "export", index=7) == (True, b"staff")
        page = self.client.get(GROUPS)
        assert seen(page) == (False, None) and page.context["cl"].result_count == 1

    def test_a_resumable_view_in_the_tests_transaction(self):
        with crash_at(lr, "count"):
            assert self.client.post("/resumable/").json() == "2 after 2"
        with self.assertRaisesMessage(ConfigError, "inside a transaction"), self.assertLogs():
            self.client.post("/resumable/", {"atomic": "yes"})

    def test_a_resumable_admin_action(self):
        with NOT_ATOMIC, crash_at(lr, "count"):
            answer = self.client.post(GROUPS, {"action": "copy", "_selected_action": self.group.pk})
        assert answer.text == "2 after 2"

    def test_a_views_own_login_holds_on_its_polls(self):
        assert self.client.post("/by-token/").status_code == 401
        self.client.logout()
        token = {"Authorization": f"Token {Token.objects.create(user=self.ann)}"}
        poll = self.client.post("/by-token/", headers=token | SOON)["Location"]
        assert self.client.get(poll, headers=token | WAIT).json() == "ann"
        assert "not provided" in self.client.get(poll).json()["detail"]
        User.objects.update(is_active=False)
        assert self.client.get(poll, headers=token).json() == {
            "detail": "User inactive or deleted."
        }
        assert User.objects.count() == 1

    def test_a_session_still_needs_its_csrf_token_and_its_origin(self):
        client = through_longrun(self.client_class(enforce_csrf_checks=True))
        client.force_login(self.ann)
        assert "CSRF" in client.post("/api/orders/export/").json()["detail"]
        client.cookies["csrftoken"] = token = "x" * 32
        answer = client.post("/api/orders/export/", {"csrfmiddlewaretoken": token})
        poll = f"/jobs/{answer['X-Job-Id']}"
        assert (answer.status_code, client.delete(poll).status_code) == (200, 405)
        with self.assertLogs("longrun"):
            assert client.delete(poll, headers={"Origin": "https://else.test"}).status_code == 403


class ForcedLogin(TestCase):
    def test_force_authenticate(self):
        self.client = APIClient()
        self.client.force_authenticate(User.objects.create_user("bob"))
        poll = self.client.post("/api/orders/export/", headers=SOON)["Location"]
        assert self.client.get(poll, headers=WAIT).json() == ["bob", 0, None]
        self.client.force_authenticate(None)
        assert self.client.get(poll).status_code == 403
        self.client.force_authenticate(User.objects.get())
        self.client.logout()
        assert self.client.get(poll).status_code == 403

    def test_a_resumed_job_keeps_its_forced_user(self):
        self.client.post("/resumable/")  # Another client, whose middleware may take the job up.
        self.client = APIClient()
        self.client.force_authenticate(User.objects.create_user("bob"))
        with crash_at(lr, "add"):
            assert self.client.post("/resumable/").json() == "1 after 2"
        assert Group.objects.get().name == "bob"


class Live(LiveServerTestCase):
    def test_the_live_server_has_longrun(self):
        User.objects.create_user("ann", password="secret")
        with httpx2.Client(base_url=self.live_server_url, auth=("ann", "secret")) as client:
            poll = client.post("/api/orders/export/", headers=SOON).headers["Location"]
            assert client.get(poll, headers=WAIT).json()[0] == "ann"

    def test_an_admin_action_under_asgi(self):
        self.client.force_login(User.objects.create_superuser("ann"))
        cookies = {"sessionid": self.client.session.session_key, "csrftoken": "x" * 32}
        form = {"_selected_action": Group.objects.create(name="staff").pk}
        form["csrfmiddlewaretoken"] = cookies["csrftoken"]
        with (
            on_uvicorn(get_asgi_application(lr)) as port,
            httpx2.Client(base_url=f"http://localhost:{port}", cookies=cookies) as client,
        ):
            answers = [
                client.post(GROUPS, data={"action": it, **form}) for it in ("export", "count")
            ]
            with NOT_ATOMIC, crash_at(lr, "count"):
                assert client.post(GROUPS, data={"action": "copy", **form}).text == "2 after 2"
        assert [(seen(it)[0], it.text) for it in answers] == [(True, "staff"), (False, "1")]

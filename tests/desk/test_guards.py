"""The desk holds customers' data: who can reach it, and what it will read and write."""

import socket

import pytest

from taiqu.desk import uploads
from taiqu.desk.routes import Desk
from taiqu.desk.workspace import Workspace

TABLE = b"area,date,supply_kwh,sales_kwh\nA,2026-03-01,100,97\n"


def test_it_listens_on_loopback_only(desk):
    assert desk.address[0] == "127.0.0.1"


def test_every_route_needs_the_key(desk, tmp_path):
    routes = Desk(Workspace(tmp_path / "other"), print).application().routes
    assert len(routes) > 20
    for cookie in ("", f"taiqu-{desk.address[1]}=guess"):
        for route in routes:
            for method in route.methods:
                sent = {"params": {"key": "猜"}, "headers": {"Cookie": cookie}}
                assert desk.request(method, route.path, **sent).status_code == 401


def test_the_key_becomes_a_cookie_that_scripts_and_other_sites_cannot_use(desk):
    cookie = desk.get(desk.link).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=Strict"} < set(cookie.split("; "))
    page = desk.get("/")
    assert page.headers["cache-control"] == "no-store"
    assert page.headers["content-security-policy"] == "frame-ancestors 'none'"
    assert desk.link.partition("key=")[2] not in page.text


def test_each_start_has_a_new_key(open_desk):
    old_key = open_desk().link.partition("key=")[2]
    desk = open_desk()
    desk.cookies.clear()
    assert desk.get("/", params={"key": old_key}).status_code == 401


def test_another_host_or_origin_is_refused_even_with_the_key(desk, tmp_path):
    port = desk.address[1]
    for headers in (
        {"Host": f"site.example:{port}", "Origin": f"http://site.example:{port}"},
        {"Origin": "http://site.example"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert desk.get("state", headers=headers).status_code == 403
        assert desk.post("set_language", json={"lang": "zh"}, headers=headers).status_code == 403
    assert "set-cookie" not in desk.get(desk.link, headers={"Host": "site.example"}).headers
    del desk.headers["Origin"]
    assert desk.do("set_language", lang="zh").status_code == 403
    assert not (tmp_path / "out/settings.toml").exists()


def test_no_file_is_served_by_its_path(results, desk, tmp_path):
    secret = tmp_path / "secret.csv"
    secret.write_text("not for the page")
    names = ("../secret.csv", str(secret), "table/../../secret", "area/../../secret.csv")
    responses = [desk.get(path) for path in ("/%2e%2e/secret.csv", "/manifest.json")]
    for name in names:
        assert desk.ask("part", name=name) is None
        responses += [
            desk.get("list_xlsx", params={"name": name, "filters": "{}", "title": name}),
            desk.get("office_zip", params={"office": name}),
            desk.get("folders", params={"path": name}),
        ]
    assert {response.status_code for response in responses} == {404, 422}
    listing = desk.get("folders", params={"path": str(tmp_path)})
    assert listing.json()["tables"] == 1
    assert "secret" not in listing.text


@pytest.mark.parametrize(
    "name", ["../a.csv", "..\\a.csv", "C:a.csv", "a.csv:x.csv", "NUL.csv", ".a.csv", "a.bat", ""]
)
def test_a_dropped_file_needs_a_plain_name_and_must_be_a_table(name):
    with pytest.raises(uploads.InputError):
        uploads.check_file(name, 1)


def test_uploads_are_limited(desk, tmp_path, monkeypatch):
    assert desk.drop("../a.csv", TABLE).json()["code"] == "desk.bad_name"
    assert desk.drop("a.csv", iter([TABLE])).status_code == 411  # Of no declared length.
    monkeypatch.setattr(uploads, "SPARE_BYTES", 10**18)
    assert desk.drop("a.csv", TABLE).json()["code"] == "desk.no_room"
    monkeypatch.setattr(uploads, "MOST_BYTES", len(TABLE) - 1)
    assert desk.drop("a.csv", TABLE).json()["code"] == "desk.too_large"
    assert not list(tmp_path.rglob("*.csv"))


def test_an_upload_that_is_cut_short_leaves_no_file(open_desk, tmp_path):
    desk = open_desk()
    request = desk.build_request("PUT", "upload?name=a.csv", content=TABLE)
    head = b"".join(b"%s: %s\r\n" % pair for pair in request.headers.raw)
    with socket.create_connection(desk.address) as connection:
        connection.sendall(b"PUT /upload?name=a.csv HTTP/1.1\r\n%s\r\n%s" % (head, TABLE[:40]))
        desk.wait(lambda _: list(tmp_path.rglob("part")))
    desk.wait(lambda _: not list(tmp_path.rglob("part")))
    assert desk.ask("files")["count"] == 0


def test_a_malformed_request_gets_a_message(desk):
    for body, status in ((b"{", 400), (b"7", 400), (b'{"path": 1}', 400), (b" " * 10_000_001, 413)):
        response = desk.post("choose", content=body)
        assert (response.status_code, response.json()["code"]) == (status, "desk.bad_request")

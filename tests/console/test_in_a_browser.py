"""The console in a real Chromium, on the sample of `demo --serve`."""

import base64
import re

import pytest
from selenium.webdriver import ActionChains, Keys

from ebbtide_worker.console import certificate
from ebbtide_worker.demo import sample
from ebbtide_worker.erasure.reports import ADVICE, Erasure, LeftInPlace, Remainder
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.servers import wait_until

from .browser import chromium
from .support import SECRETS, TOKENS

pytestmark = pytest.mark.slow

# The lowest contrast of any text on the page with the colour behind it, as WCAG 2 defines it.
_LOWEST_CONTRAST = """
    const parts = colour => colour.match(/[\\d.]+/g).map(Number);
    const light = colour => parts(colour).slice(0, 3).map(c => c / 255)
        .map(c => c <= .04045 ? c / 12.92 : ((c + .055) / 1.055) ** 2.4)
        .reduce((sum, c, i) => sum + c * [.2126, .7152, .0722][i], .05);
    const behind = e => parts(getComputedStyle(e).backgroundColor)[3] === 0
        ? behind(e.parentElement) : getComputedStyle(e).backgroundColor;
    return Math.min(...[...document.querySelectorAll('body *:not(svg *)')]
        .filter(e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()))
        .map(e => light(getComputedStyle(e).color) / light(behind(e))).map(r => Math.max(r, 1 / r)));
"""
_TOO_WIDE = """return [document.documentElement, ...document.querySelectorAll('.card')]
    .some(e => e.scrollWidth > e.clientWidth + 1)"""
_UNLABELLED = """return [...document.querySelectorAll('input:not([type=hidden]), select')]
    .filter(e => !e.labels.length && !e.ariaLabel).length"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder / "state"))
        url = sample.create(folder)
    with Deployment(folder, url) as deployment:
        worker = deployment.start(EBBTIDE_API_TOKENS=TOKENS).ready()
        with chromium(f"http://127.0.0.1:{worker.port}", folder / "downloads") as browser:
            yield deployment, browser


@pytest.fixture
def browser(site):
    _, browser = site
    browser.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
    browser.screen(1280)
    browser.open("sign-in")
    yield browser
    # A blocked style, or a file that is missing, shows only here.
    assert [entry["message"] for entry in browser.driver.get_log("browser")] == []


def sheets(browser):
    """How many pages it takes in print, on the shorter of A4 and Letter."""
    printed = browser.driver.execute_cdp_cmd("Page.printToPDF", {"paperWidth": 8.27, "paperHeight": 11})
    return len(re.findall(rb"/Type /Page\b", base64.b64decode(printed["data"])))


def test_privacy_staff_answer_an_access_request_and_an_erasure(site, browser):
    deployment, _ = site
    owners = "SELECT DISTINCT user_id FROM chats"
    before = set(sql(deployment.url, owners))
    browser.sign_in(SECRETS["privacy"])
    browser.press("Find a person")
    browser.fill("Email or id", sample.SOMEONE)
    browser.press("Find")
    browser.find("Export as text").click()
    exported = deployment.folder / "downloads" / "export.txt"
    wait_until(lambda: exported.exists() and "End of the export" in exported.read_text(), "the download")
    assert "Thank you." in exported.read_text() and "Thank you." not in browser.text

    browser.press("Erase…")
    browser.fill("Reason", "Ticket 6001")
    browser.find("I understand that this cannot be undone").click()
    browser.press("Erase for good")
    assert "Complete" in browser.text
    assert before - set(sql(deployment.url, owners)) == {("u1100",)}
    browser.press("Certificate")
    assert "Certificate of erasure" in browser.text and sheets(browser) == 1


def test_a_hold_is_placed_with_the_keyboard_alone(site, browser):
    def keys(*typed):
        ActionChains(browser.driver).send_keys(*typed).perform()

    def tab_to(text):
        for _ in range(20):
            keys(Keys.TAB)
            if (focused := browser.driver.switch_to.active_element).accessible_name == text:
                assert focused.value_of_css_property("outline-style") == "solid"
                return
        pytest.fail(f"Tab does not reach {text}")

    def enter(*typed):
        with browser.leaving_the_page():
            keys(*typed, Keys.ENTER)

    wait_until(lambda: browser.driver.switch_to.active_element.tag_name == "input", "the token's field")
    enter(SECRETS["privacy"])
    for link in ("Holds", "Place a hold"):
        tab_to(link)
        enter()
    tab_to("Tenant")
    enter("northwind", Keys.TAB * 3, "Inquiry 12")
    holds = site[0].command("hold", "list", "--tenant", "northwind", "--json").json
    assert [(hold["owner"], hold["reason"]) for hold in holds] == [(None, "Inquiry 12")]


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (800, "dark"), (360, "light"), (360, "dark")])
def test_every_page_fits_the_screen_and_can_be_read(site, browser, width, scheme):
    held, *_ = site[0].command("erasures", "list", "--state", "pending", "--json").json
    ((chat,),) = sql(site[0].url, "SELECT max(id) FROM chats WHERE org = 'acme'")
    person, erasure = f"tenant=globex&owner={held['owner']}", f"erasures/{held['id']}"
    pages = f"""find erasures holds holds/new holds/1/release trash audit changes tenant?tenant=acme
        conversation?tenant=acme&context={chat} person?{person} erase?{person} {erasure} {erasure}/certificate
        restore?tenant=acme&since=2020-01-01 person?tenant=acme&everything=true"""
    browser.screen(width, scheme=scheme)
    browser.sign_in(SECRETS["admin"])
    for page in ("", *pages.split()):
        browser.open(page)
        run = browser.driver.execute_script
        assert (run(_TOO_WIDE), run(_UNLABELLED)) == (False, 0), page
        assert run(_LOWEST_CONTRAST) >= 4.5, page
    browser.open("")
    red = re.search(r"\d+", run("return getComputedStyle(document.body).backgroundColor"))[0]
    assert (int(red) < 128) == (scheme == "dark")


def test_the_certificate_of_the_worst_erasure_fits_one_sheet(site, browser, tmp_path):
    done, *_ = site[0].command("erasures", "list", "--state", "complete", "--json").json
    found = Erasure.model_validate(site[0].command("erasures", "show", done["id"], "--json").json)
    names, receipt = [f"a_table_with_a_long_name_{number}" for number in range(100)], found.receipt
    found.state, found.reason = "partial", "word " * 400
    receipt.searched, receipt.not_searched = {"chats": names}, dict.fromkeys(names, "no rights")
    receipt.warnings = ["word " * 100] * 20
    receipt.left_in_place = [LeftInPlace(table=name, why="lookup", reason="", rows=1) for name in names]
    receipt.kept = [
        Remainder(layout="chats", kind="rows", name="", owner=None, reason=reason, table=name)
        for reason in ADVICE
        for name in names[:10]
    ]
    (tmp_path / "certificate.html").write_text(certificate.html(found))
    browser.driver.get((tmp_path / "certificate.html").as_uri())
    assert "Record of an incomplete erasure" in browser.text and sheets(browser) == 1

"""A real headless Chromium that can reach only 127.0.0.1."""

import contextlib
import shutil

from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.support.servers import wait_until

_FLAGS = (
    "--headless=new",
    # The tests may run as root in a container, where Chromium's sandbox cannot start.
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--hide-scrollbars",
)


class Browser:
    """Finds things as a person does: by their label or their text."""

    def __init__(self, driver, address):
        self.driver, self.address = driver, address

    def screen(self, width, height=800, scheme="light", scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def open(self, page):
        self.driver.get(f"{self.address}/console/{page}")
        self.settle()

    def settle(self):
        """Waits while the page that stands in for a slow report loads itself again."""
        state = "return document.readyState == 'complete' && !document.querySelector('[aria-busy]')"
        wait_until(lambda: self.driver.execute_script(state), "the report")

    def sign_in(self, secret):
        self.fill("Token", secret)
        self.press("Sign in")

    def fill(self, label, text):
        self.driver.find_element(By.XPATH, f'//label[contains(., "{label}")]//input').send_keys(text)

    def find(self, text):
        named = f'normalize-space()="{text}" or @aria-label="{text}"'
        return self.driver.find_element(By.XPATH, f"(//a | //button | //label)[{named}]")

    @contextlib.contextmanager
    def leaving_the_page(self):
        self.driver.execute_script("window.isOld = true")
        yield
        wait_until(lambda: not self.driver.execute_script("return window.isOld"), "the next page")
        self.settle()

    def press(self, text):
        with self.leaving_the_page():
            self.find(text).click()

    @property
    def text(self):
        return self.driver.execute_script("return document.body.innerText")


@contextlib.contextmanager
def chromium(address, downloads):
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert binary and driver, "install Debian's chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in _FLAGS:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    # With the driver's path given, Selenium downloads nothing.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield Browser(started, address)

"""The HTML report, in headless Chromium."""

import json
import os
import re
import select
import shutil
import signal
import subprocess

import pytest
from conftest import ROOT

DATA = ROOT / "examples" / "data"
VIEWS = ["findings", "timeline", "flame", "arrays", "ops"]


class Browser:
    """Speaks the DevTools protocol over Chromium's pipe, which is descriptors 3 and 4."""

    def __init__(self, folder):
        flags = "--headless --no-sandbox --disable-gpu --no-first-run --remote-debugging-pipe"
        offline = "--disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND'"
        command = f'exec chromium {flags} {offline} --user-data-dir="$0" 3<&0 4>&1 <&- >&2'
        self.process = subprocess.Popen(
            ["sh", "-c", command, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self.unread, self.events, self.session = b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 60)[0], "Chromium is silent"
            more = self.process.stdout.read(1 << 16)
            assert more, "Chromium has ended"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params} | self.session
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while "id" not in (reply := self.receive()):
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def evaluate(self, script):
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def act(self, script=""):
        """Runs it, and waits until the result is drawn."""
        frame = "requestAnimationFrame"
        self.evaluate(f"{script}; new Promise(done => {frame}(() => {frame}(done)))")

    def resize(self, width, height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def open(self, path):
        self.events = []
        self.resize(1280)
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        self.act()

    def go(self, view):
        self.act(f"location.hash = '{view}'")

    def click(self, selector):
        self.act(f"document.querySelector({selector!r}).click()")

    def press(self, selector, key):
        self.act(f"document.querySelector({selector!r}).focus()")
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key)

    def search(self, text):
        self.act("document.querySelector('input').focus(); document.activeElement.select()")
        self.call("Input.insertText", text=text)

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)"
        )

    def text(self, selector):
        return self.texts(selector)[0]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.process.stdin.close()
    browser.process.wait(60)


@pytest.fixture
def page(browser):
    """The browser; and the test fails if the page complains, or asks for anything but itself."""
    yield browser
    complaints = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
    assert browser.seen(*complaints) == []
    assert len(browser.seen("Network.requestWillBeSent")) == 1


def write_page(product):
    result = product("report", "t", "--format", "html", "-o", "report.html")
    assert (result.status, result.err) == (0, "")
    return product.folder / "report.html"


def page_of(product, *words, level="full"):
    product.run(*words, level=level, flags=("-o", "t"))
    return write_page(product)


def data_of(path):
    return json.loads(re.search(r"id=data>(.*?)</script>", path.read_text())[1])


def test_findings_have_source_and_lead_to_histories(product, page):
    page.open(page_of(product, "faulty", DATA))
    assert page.text("#figures .error dd") == "2 errors"
    assert page.texts(".finding .kind") == ["input-mutated", "leak"]
    lines = page.texts(".line.own")
    assert "the planted store" in lines[0] and "the planted leak" in lines[-1]
    page.go("flame")
    assert re.fullmatch(r"train_step:\d+ 1.8 KiB", page.texts(".flame button")[-1])
    page.go("findings")
    page.click(".facts a")
    assert "batch" in page.text("aside h2")
    assert {"view", "input", "mutation", "free"} <= set(page.texts(".history strong"))


def test_search_and_keys_in_the_table(product, page):
    page.open(page_of(product, "faulty", DATA))
    page.go("arrays")
    page.search("TRUTH live")
    assert page.texts(".rows .label") == ["truth"] * 40
    page.press(".rows button", "ArrowDown")
    assert page.text("aside h2") == f"Array {page.texts('.rows button')[1]} truth"
    page.search("no such thing")
    assert page.text(".rows h2") == "No array matches"


def test_the_timeline_zooms(product, page):
    page.open(page_of(product, "memory_use", "steady_growth", "faulty"))
    page.go("timeline")
    whole = page.text(".range")
    assert len(page.texts(".plot polygon")) == len(page.texts(".legend button")) > 1
    assert "log_two" in page.text(".legend button")
    top = page.evaluate("document.querySelector('.plot').getBoundingClientRect().top")
    for action, x in (("mousePressed", 400), ("mouseMoved", 600), ("mouseReleased", 600)):
        page.call("Input.dispatchMouseEvent", type=action, x=x, y=top + 99, button="left")
    ranges = [whole, page.text(".range")]
    for key in ("+", "ArrowRight"):
        page.press(".plot", key)
        ranges.append(page.text(".range"))
    assert len(set(ranges)) == 4
    page.press(".plot", "0")
    assert page.text(".range") == whole
    page.click(".legend button")
    assert len(page.texts(".plot polygon")) == 1 and "@made" in page.text(".detail .own")


def test_flame_graphs_add_up_and_zoom(product, page):
    page.open(page_of(product, "memory_use", "peak", "faulty"))
    page.go("flame")
    assert page.texts(".flame button:first-child") == ["all 900.0 KiB"]
    assert page.text(".empty h2") == "No leaks"
    page.click(".flame [aria-label='op abs, 500.0 KiB']")
    assert "@activations" in page.text(".own")
    page.press(".flame button", "Escape")
    assert page.texts(".flame .above") == []


@pytest.mark.parametrize("level", ["leaks", "full"])
def test_a_clean_run_in_a_narrow_window(product, page, level):
    page.open(page_of(product, "memory_use", "warm_up", "correct", level=level))
    assert page.text(".empty h2") == "No findings"
    page.resize(380)
    for view in VIEWS:
        page.go(view)
        assert not re.search("undefined|NaN|null", page.text("main"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert ("level trace" in page.text("main")) == (level == "leaks")


def test_a_killed_process(product, page):
    command = [product.program("memory_use"), "stuck_in_an_op", "faulty"]
    env = os.environ | {"FUNCTRACE": "trace", "FUNCTRACE_OUTPUT": str(product.folder / "t")}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGKILL)
    page.open(write_page(product))
    assert "no leak check" in page.text(".banner")
    assert 'Op "suspect" was in flight' in page.text("main")
    page.go("flame")
    assert page.texts("main h2")[1] == "Live when the trace ends"


def test_each_process_of_a_folder_can_be_chosen(product, page):
    page.open(page_of(product, "memory_use", "forking", "faulty"))
    options = page.texts("option")
    assert len(options) == 2
    for index, option in enumerate(options):
        for view in VIEWS:
            page.go(f"{view}/{index}")
        assert page.text("#about").split(" · ")[0] == option.split(" · ")[0]


def compile_and_trace(product, request, source, code):
    source.parent.mkdir(exist_ok=True)
    source.write_text("#include <functrace.h>\n" + code)
    folder = os.path.dirname(request.config.getoption("library"))
    flags = [f"-I{ROOT}/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lfunctrace"]
    program = source.with_suffix("")
    built = product.execute("cc", "-g", source, "-o", program, *flags, "-lfunctrace-hooks")
    assert built.status == 0, built.err
    assert product("run", "-o", "t", "--", program).status == 23
    return write_page(product)


HOSTILE_PROGRAM = r"""
#define NAME "</script><img src=x><!--<script>"
static ftr_status store(const ftr_call *call) {
    *(float *)call->in->data = *(float *)call->out->data = 1; /* </script><img src=x> */
    return FTR_OK;
}
int main(void) {
    ftr_op op = {.name = NAME, .inputs = 1, .outputs = 1, .cpu = store};
    ftr_op_register(&op);
    ftr_scope_push(NAME);
    ftr_array in = ftr_array_label(ftr_array_new(FTR_F32, 0, NULL), NAME), out = {0};
    *(float *)ftr_array_write(in) = 0;
    ftr_op_run(NAME, &in, 1, &out, 1, NULL);
    ftr_array_label(out, "\xff\n");
}
"""


def test_names_stay_text(product, request, page):
    name = "</script><img src=x><!--<script>"
    source = product.folder / "<" / "script><img src=x>.c"
    path = compile_and_trace(product, request, source, HOSTILE_PROGRAM)
    assert path.read_text().count("</script") == 2
    page.open(path)
    assert f'op "{name}"' in page.text(".message")
    assert set(page.texts(".label")) == {name, r"\xff\x0a"}
    assert page.evaluate("document.querySelector('.place').title") == str(source)
    assert page.text(".own").endswith("/* </script><img src=x> */")
    for view in VIEWS:
        page.go(view)
        assert name in page.text("main")
        assert (page.texts("img"), len(page.texts("script"))) == ([], 2)


def test_findings_that_do_not_fit_are_counted(product, request, page):
    leak = f"ftr_array_new(FTR_F32, 0, NULL); /* {'<' * 99} */\n"
    code = f"int main(void) {{\n{leak * 3000}}}\n"
    path = compile_and_trace(product, request, product.folder / "leaks.c", code)
    assert path.stat().st_size < 10e6
    page.open(path)
    left_out = 3000 - len(data_of(path)["findings"])
    assert page.text("#figures .error dd") == "3,000 errors"
    assert f"{left_out:,} findings did not fit" in page.text("main")
    page.go("flame")
    assert re.search("Smaller sites with .* did not fit", page.text("main"))


def test_a_long_run_is_cut_to_fit_and_says_so(product, page):
    path = page_of(product, "memory_use", "steady_growth", "faulty", 20000, level="trace")
    assert path.stat().st_size < 10e6
    page.open(path)
    assert page.texts(".facts a")
    page.go("arrays")
    assert re.search(r"This page has [\d,]+ of 80,000 arrays", page.text("main"))


def test_histories_agree_with_the_history_verb(product):
    data = data_of(page_of(product, "faulty", DATA))
    arrays = data["processes"][0]["arrays"]
    busiest = max(arrays, key=lambda array: array["event_count"])
    assert busiest["event_count"] > 24
    for array in (arrays[0], arrays[1], arrays[-1], busiest):
        history = product.json("history", "t", array["array"])
        own = re.compile(rf"\barray {array['array']}\b")
        names = [event["event"] for event in history["events"] if own.search(event["message"])]
        assert (array["event_count"], array.get("live", False)) == (len(names), history["live"])
        kept = names if len(names) <= 24 else names[:12] + names[-12:]
        assert [data["texts"][event[0]] for event in array["events"]] == kept


def test_filters_are_refused_rather_than_ignored(product):
    result = product("report", "t", "--format", "html", "--op", "add")
    assert (result.status, "takes no filters" in result.err) == (2, True)

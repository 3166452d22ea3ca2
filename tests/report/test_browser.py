"""The layout and escaping of the report, tested in headless Chromium."""

import shutil

import numpy as np
import pytest

import costbound as cb
from tests.report.helpers import SKEWED_ROW_COUNT, fit_skewed_policy

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [
    pytest.mark.skipif(
        CHROMIUM_PATH is None, reason="no chromium on PATH; install it to run these"
    ),
    pytest.mark.filterwarnings("error::UserWarning"),
]

CLASSES = ["<b>", "$5 or $10", "日本語の長い名前" * 9]
ACTIONS = ["_<i>&amp;", "$1 or $2", "</svg><script>document.title=1</script>" + "W" * 90]
REPORT_KINDS = [
    "two classes",
    "by row",
    "three classes",
    "many classes",
    "comparison",
    "many members",
    "per group",
    "trend caution",
    "filed",
    "extreme scales",
]
PHONE_VIEWPORT = {"width": 360, "height": 740}
FIND_OVERFLOWING_TEXT_SCRIPT = """() => Array.from(
    document.querySelectorAll('svg text')).filter(text => {
    const inner = text.getBoundingClientRect(), outer = text.closest('svg').getBoundingClientRect();
    return inner.left < outer.left - 2 || inner.right > outer.right + 2
        || inner.top < outer.top - 2 || inner.bottom > outer.bottom + 2;
}).map(text => text.textContent)"""
GET_MIN_FONT_SIZE_SCRIPT = """() => Math.min(...Array.from(
    document.querySelectorAll('svg text'), text => {
    const {a, b} = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
}))"""
FIND_OVERLAPPING_TEXT_SCRIPT = """() => Array.from(
    document.querySelectorAll('svg')).flatMap(svg => {
    const texts = Array.from(svg.querySelectorAll('text'));
    return texts.flatMap((first, index) => texts.slice(index + 1).filter(second => {
        const a = first.getBoundingClientRect(), b = second.getBoundingClientRect();
        return Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
            && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
    }).map(second => [first.textContent, second.textContent]));
})"""
FILING = {
    "title": "Card fraud <b>policy</b>",
    "model_name": "<script>boost</script>",
    "period": "March <i>2026</i>",
    "currency": "$",
}


def fit_random_policy(rng, matrix, classes, actions, **options):
    members = rng.dirichlet(np.ones(len(classes)), (2, 300))
    costs = cb.Costs.from_matrix(
        matrix,
        rows="action",
        classes=classes,
        actions=actions,
        ranges=dict.fromkeys(options.get("data", ()), (0, 5000)),
    )
    return cb.fit(members, rng.choice(classes, 300), costs, classes=classes, **options)


@pytest.fixture(scope="module")
def report_urls(tmp_path_factory):
    rng = np.random.default_rng(0)
    output_directory = tmp_path_factory.mktemp("reports")
    species = [f"Strongylocentrotus fragilis {index}" for index in range(79)]
    binary_policy = fit_random_policy(rng, [[0, 9], [2, 2], [9, 0]], CLASSES[:2], ACTIONS)
    amounts = {"amount": rng.lognormal(4, 1.3, 300).clip(max=5000)}
    grouping = {"groups": np.arange(300) // 3, "per": "group"}
    drifting_labels = np.where(rng.random(900) < np.linspace(0, 1, 900), *CLASSES[:2])
    results = [
        binary_policy,
        fit_random_policy(rng, [[0, "amount"], [2, 2], [9, 0]], CLASSES[:2], ACTIONS, data=amounts),
        fit_random_policy(rng, 1 - np.eye(3), CLASSES, ACTIONS),
        fit_random_policy(rng, 1 - np.eye(79), species, species, calibration=None),
        cb.compare(
            *rng.choice(ACTIONS, (2, 300)), rng.choice(CLASSES[:2], 300), binary_policy.costs
        ),
        cb.decompose(rng.normal(size=(1000, 30)), rng.normal(size=30), "squared"),
        fit_random_policy(rng, [[0, 9], [2, 2], [9, 0]], CLASSES[:2], ACTIONS, **grouping),
        cb.compare(
            [ACTIONS[0]] * 900,
            [ACTIONS[1]] * 900,
            drifting_labels,
            binary_policy.costs,
            groups=np.arange(900) // 3,
            per="group",
        ),
        fit_skewed_policy(
            constraints=[cb.constraints.max_rate("decline", "legit", 0.01)],
            by=np.resize(CLASSES, SKEWED_ROW_COUNT),
        ),
        fit_random_policy(
            rng, [[1e9, 1.3e9], [1e9 + 9e3, 1e9 + 9e3], [2e9, 1e9]], CLASSES[:2], ACTIONS
        ),
    ]
    for kind, result in zip(REPORT_KINDS, results, strict=True):
        keywords = FILING | {"total": 30_000} if kind == "filed" else {}
        result.report(output_directory / f"{kind}.html", **keywords)
    return {kind: (output_directory / f"{kind}.html").as_uri() for kind in REPORT_KINDS}


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=CHROMIUM_PATH)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    new_page = browser.new_page(viewport=PHONE_VIEWPORT)
    yield new_page
    new_page.close()


@pytest.mark.parametrize("kind", REPORT_KINDS)
def test_report_makes_no_requests_and_fits_phone_viewport(kind, report_urls, page):
    request_urls, console_messages = [], []
    page.on("request", lambda request: request_urls.append(request.url))
    # A request that the Content-Security-Policy blocks appears only as a console message.
    page.on("console", lambda message: console_messages.append(message.text))
    page.goto(report_urls[kind])
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert [url for url in request_urls if not url.startswith("data:")] == [report_urls[kind]]
    assert console_messages == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
    assert page.locator("svg").count() > 0
    assert page.evaluate(FIND_OVERFLOWING_TEXT_SCRIPT) == []
    assert page.evaluate(FIND_OVERLAPPING_TEXT_SCRIPT) == []
    assert page.evaluate(GET_MIN_FONT_SIZE_SCRIPT) >= 9.5


@pytest.mark.parametrize("kind", REPORT_KINDS[:3])
def test_report_escapes_names_in_tables_and_charts(kind, report_urls, page):
    page.goto(report_urls[kind])
    assert page.locator("b, i, script").count() == 0
    table_text = " ".join(page.locator("th").all_text_contents())
    chart_text = " ".join(page.locator("svg text").all_text_contents())
    for name in (*CLASSES[:2], *ACTIONS[:2]):
        assert name in table_text
        assert name in chart_text


def test_report_shows_caution_within_first_phone_viewport(report_urls, page):
    page.goto(report_urls["trend caution"])
    box = page.locator(".caution", has_text="first third of the rows").bounding_box()
    assert box["y"] + box["height"] <= PHONE_VIEWPORT["height"]


def test_report_shows_decision_within_first_phone_viewport(report_urls, page):
    page.goto(report_urls["filed"])
    assert page.locator("b, i, script").count() == 0
    assert page.title() == FILING["title"]
    for selector in ("h1", ".guarantee", ".figures div:first-child"):
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] <= PHONE_VIEWPORT["height"]


def test_report_prints_on_two_to_eight_pages_without_overflow(report_urls, page):
    page.goto(report_urls["many classes"])
    page.set_viewport_size({"width": 672, "height": 1000})  # A4 minus the margins.
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 672
    assert 2 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 8

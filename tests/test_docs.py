"""The README and the docs stay true: their examples run, and their names, paths and links exist."""

import ast
import asyncio
import importlib.util
import inspect
import logging
import os
import pkgutil
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from loopback import Say

import memagent
import memagent.testing

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))}
FENCE = re.compile(
    r"^```(\w*)\n(.*?)^```\n(?:\nIt prints:\n\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE
)
DOTTED = re.compile(r"(?<![\w./-])memagent(?:[.:][A-Za-z_]\w*)+")


@dataclass(frozen=True)
class Example:
    section: str  # as in a link: page.md#heading
    code: str
    prints: str | None


@dataclass(frozen=True)
class SetUp:
    before: str = ""  # defines the names that the page leaves to its reader
    after: str = ""  # uses what the example has built
    needs: tuple[str, ...] = ()  # a harness's modules
    calls_model: bool = False


CHAT = "[{'role': 'user', 'content': 'Hello.'}]"
SET_UPS = {
    "your-agent.md#your-own-agent": SetUp(calls_model=True),
    "your-agent.md#other-threads-and-calls-to-leave-out": SetUp(calls_model=True),
    "your-agent.md#langchain": SetUp(
        "model, tools = 'openai:agent', []",
        f"agent.invoke({{'messages': {CHAT}}})",
        ("langchain", "langchain_openai"),
        calls_model=True,
    ),
    "your-agent.md#openai-agents-sdk": SetUp(
        "import agents, openai\nagents.set_tracing_disabled(True)\n"
        "model = agents.OpenAIResponsesModel('agent', openai.AsyncOpenAI())\n"
        "agent, task = agents.Agent('helper', model=model), 'Hello.'",
        needs=("agents",),
        calls_model=True,
    ),
    "your-agent.md#pydantic-ai": SetUp(
        "model = 'openai-chat:agent'", "await agent.run('Hello.')", ("pydantic_ai",), calls_model=True
    ),
    "your-agent.md#smolagents": SetUp(
        "from smolagents import OpenAIModel\nmodel, tools = OpenAIModel('agent'), []",
        "agent.run('Hello.', max_steps=1)",
        ("smolagents",),
        calls_model=True,
    ),
    "your-agent.md#mini-swe-agent": SetUp(needs=("minisweagent",)),
    "your-agent.md#claude-agent-sdk": SetUp(needs=("claude_agent_sdk",)),
    "extending.md#a-trigger": SetUp(
        after="with sidecar.run('Build.') as run:\n    run.record('make', 'ERROR')\n    run.reminder()"
    ),
    "extending.md#a-policy": SetUp(
        after="with sidecar.run('Build.') as run:\n    for _ in range(3):\n"
        "        assert run.reminder() is None\n        run.record('make', 'ERROR: no rule')"
    ),
}

# The adapters that cannot be imported without their harness.
HARNESSES = {
    "memagent.adapters.harbor": "harbor",
    "memagent.adapters.langchain": "langchain",
    "memagent.adapters.mini_swe_agent": "minisweagent",
    "memagent.adapters.openai_agents": "agents",
    "memagent.adapters.pydantic_ai": "pydantic_ai",
    "memagent.adapters.smolagents": "smolagents",
}


def anchors(text):
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", text), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def examples_in(page):
    text = PAGES[page].read_text()
    for fence in FENCE.finditer(text):
        if fence[1] == "python":
            yield Example(f"{page}#{anchors(text[: fence.start()])[-1]}", fence[2], fence[3])


def names_in(page):
    """Those written with dots, and those that an example imports."""
    text = PAGES[page].read_text()
    names = {name.replace(":", ".") for name in DOTTED.findall(text)}
    for module, imported in re.findall(r"from (memagent[\w.]*) import (.+)", text):
        names |= {f"{module}.{name.strip()}" for name in imported.split(",")}
    return names


EXAMPLES = [example for page in PAGES for example in examples_in(page)]
NAMES = sorted({name for page in PAGES for name in names_in(page)})


def require(*modules):
    for module in modules:
        if not importlib.util.find_spec(module):
            missing = pytest.fail if os.environ.get("MEMAGENT_TEST_HARNESSES") else pytest.skip
            missing(f"the harness {module} is not installed")


def execute(code, name, namespace):
    compiled = compile(code, name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(pending := eval(compiled, namespace)):
        asyncio.run(pending)


@pytest.fixture(autouse=True)
def _minis_own_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(tmp_path))


@pytest.fixture
def _readers_machine(provider, monkeypatch):
    """Keys and providers, which are the loopback's."""
    provider.agent = lambda _seen: Say("Done.")
    for sdk, url in (("OPENAI", provider.url), ("ANTHROPIC", provider.root)):
        monkeypatch.setenv(f"{sdk}_BASE_URL", url)
        monkeypatch.setenv(f"{sdk}_API_KEY", "agent-key-0123456789")


@pytest.mark.usefixtures("_readers_machine")
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.section)
def test_the_example_runs_with_no_fault(example, provider, capsys, caplog, settle):
    set_up, namespace = SET_UPS.get(example.section, SetUp()), {"__name__": "example"}
    require(*set_up.needs)
    for code in (set_up.before, example.code, set_up.after):
        execute(code, example.section, namespace)
    for name, test in namespace.items():
        if name.startswith("test_"):
            test()
    settle()
    warnings = [r.event for r in caplog.records if r.name == "memagent" and r.levelno >= logging.WARNING]
    assert [event for event in warnings if event.endswith("fault")] == []
    assert bool(provider.requests) == set_up.calls_model
    if example.prints is not None:
        assert capsys.readouterr().out == example.prints


@pytest.mark.skipif(bool(os.environ.get("MEMAGENT_TEST_HARNESSES")), reason="`make test` runs these")
@pytest.mark.parametrize("page", PAGES)
def test_the_page_opens_with_an_example_that_ci_runs(page, tmp_path):
    language, code, _ = FENCE.findall(PAGES[page].read_text().partition("\n## ")[0])[0]
    if code.startswith("make "):
        targets = re.findall(r"make (?:-\S+ )*(.+)", (ROOT / ".ci/run").read_text())
        assert set(code.split()) - {"make"} <= set(" ".join(targets).split())
    elif language != "python":  # the test above runs those
        paths = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(tmp_path),
        }
        folder = ROOT if "-m benchmarks" in code else tmp_path
        done = subprocess.run(
            ["sh", "-ec", code], cwd=folder, env=os.environ | paths, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES)
def test_no_example_hides_behind_another_fence(page):
    text = PAGES[page].read_text()
    assert not re.search(r"```|~~~", FENCE.sub("", text))
    for language, code, _ in FENCE.findall(text):
        assert language in ("python", "sh", "text", "json", "yaml", "")
        assert language == "python" or not re.search(
            r"^(from \S+ import|import|def|>>>) ", code, re.MULTILINE
        )


def test_every_set_up_belongs_to_an_example():
    assert SET_UPS.keys() <= {example.section for example in EXAMPLES}


@pytest.mark.parametrize("module", [memagent, memagent.testing], ids=lambda module: module.__name__)
def test_the_api_page_lists_all_that_is_exported(module):
    assert {f"{module.__name__}.{name}" for name in module.__all__} <= names_in("api.md")


def test_the_api_page_lists_every_name_in_the_docs():
    """A module counts as listed if one of its names is."""
    listed = names_in("api.md")
    assert [name for name in NAMES if not any(f"{one}.".startswith(f"{name}.") for one in listed)] == []


@pytest.mark.parametrize("name", NAMES)
def test_the_name_imports(name, monkeypatch):
    require(*(harness for adapter, harness in HARNESSES.items() if name.startswith(adapter)))
    if name.startswith("memagent.adapters.entrants.mempabench"):
        checkout = os.environ.get("MEMAGENT_TEST_MEMPABENCH")
        monkeypatch.syspath_prepend(checkout or pytest.skip("point MEMAGENT_TEST_MEMPABENCH at a checkout"))
    pkgutil.resolve_name(name)


@pytest.mark.parametrize("page", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target.read_text())


def test_the_pages_that_the_source_names_exist():
    files = [ROOT / "Makefile", *ROOT.glob("benchmarks/plans/*")]
    files += (
        file for folder in ("memagent", "adapters", "benchmarks") for file in (ROOT / folder).rglob("*.py")
    )
    assert {
        page for file in files for page in re.findall(r"docs/([\w-]+\.md)", file.read_text())
    } <= PAGES.keys()


@pytest.mark.parametrize("page", PAGES)
def test_the_files_that_a_page_names_exist(page):
    ours = r"memagent|adapters|benchmarks|examples|tests(?!/test_a\.py)"  # that one is a user's file
    if page == "contributing.md":
        ours = r"\w+"
    paths = re.findall(rf"(?<![\w./-])(?:{ours})/[\w/]*\.py\b", PAGES[page].read_text())
    assert [
        path for path in paths if not ((ROOT / path).exists() or (ROOT / "memagent" / path).exists())
    ] == []

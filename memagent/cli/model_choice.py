"""What `memagent install` asks and says about the memory model."""

import shutil
from typing import NamedTuple

import typer

from .._support import prices
from .._support.usage import Usage
from ..errors import SettingsError
from ..models.endpoint import Endpoint
from ..models.programs import PROGRAMS
from ..settings import Settings
from .console import say

# For 100 steps of a coding agent, with nothing cached. docs/coding-agents.md has the method.
_USAGE = Usage(calls=30, fresh_tokens=500_000, output_tokens=10_000)

_WITH_RULES = """\
It will catch: a ban on a named command or path ("Never edit tests/"), a required check that \
was skipped ("Run make lint before you commit"), and a command that keeps failing.
It will not catch: a rule that takes judgement ("Keep changes small"). That needs a memory \
model: see --model."""
_WITH_A_MODEL = """\
It will catch: a commit, push, deletion or last answer that the model finds to break a rule of \
yours, in any wording. It also checks an edit of a file that a rule names.
It will not catch: a rule that nobody stated. The model sees other edits after they have run, and \
it can be wrong. While it fails or is out of quota, `rules` watches the literal bans."""
_ALWAYS = """\
A stop is only a reminder: if the agent insists, its draft goes through.
`memagent rules` lists what holds in this project."""


class _Offer(NamedTuple):
    model: str  # behind an API key
    terms: str
    program: str = ""  # the same model through the host's own program
    program_terms: str = ""


_ANTHROPIC = "anthropic:claude-sonnet-5-5", "https://www.anthropic.com/legal/commercial-terms"
_OFFERS = {
    "claude": _Offer(
        *_ANTHROPIC,
        "claude-code:sonnet",
        "Anthropic's terms do not say whether a hook may use a Pro or Max plan. Read them first: "
        "https://code.claude.com/docs/en/legal-and-compliance",
    ),
    "codex": _Offer(
        "openai:gpt-6.2-sol",
        "https://openai.com/policies/services-agreement",
        "codex:gpt-6.2-sol",
        "Terms: https://openai.com/policies/terms-of-use",
    ),
    "gemini": _Offer("gemini:gemini-3.5-flash", "https://ai.google.dev/gemini-api/terms"),
    "opencode": _Offer(*_ANTHROPIC),
}


def choose_model(host: str, title: str) -> str:
    """Ask the user for the memory model. Enter alone chooses none, so that nothing is spent unasked."""
    offer = _OFFERS[host]
    provider, _, name = offer.model.partition(":")
    cost = prices.price(_USAGE, provider, name, "")
    about = f"about ${cost:.2f}" if cost else f"about {_USAGE.fresh_tokens:,} input tokens"
    choices = {
        offer.model: [
            f"An API key, with {offer.model}. It costs {about} for 100 steps of the agent.",
            f"Terms: {offer.terms}",
        ],
        offer.program: [
            f"{title} itself, with your login and no key ({offer.program}).",
            f"It spends your plan: about {_USAGE.calls} calls for 100 steps, worth {about} at API prices.",
            offer.program_terms,
        ],
        "rules": ["None. It costs nothing and sends nothing, but watches only rules that code can read."],
    }
    numbered = {str(number): model for number, model in enumerate(filter(None, choices), 1)}
    say("Which memory model should watch the agent? A model is sent your conversation, with secrets masked.")
    for number, model in numbered.items():
        say("", f"  {number}. {choices[model][0]}", *(f"     {line}" for line in choices[model][1:]))
    say("", "For any other model, run this again with --model PROVIDER:NAME.")
    while (answer := typer.prompt("Your choice", default=str(len(numbered))).strip()) not in numbered:
        say(f"Type one of {', '.join(numbered)}.")
    say("")
    return numbered[answer]


def what_to_expect(settings: Settings) -> list[str]:
    """Return the lines that say what the user must still do, and what will and will not be caught."""
    provider, lines = settings.model.partition(":")[0], []
    if program := PROGRAMS.get(provider):
        lines += [f"Each memory call runs `{program.command}`, and spends the plan of whoever is logged in."]
        lines += ["That program is not on the PATH yet."] * (not shutil.which(program.command))
    elif provider in ("anthropic", "openai", "gemini") and not (settings.api_key or settings.base_url):
        lines += ["Put your key into MEMAGENT_API_KEY where the coding agent starts."]
    try:
        Endpoint.of(settings).check_sdk()
    except SettingsError as error:
        lines += [str(error)]
    if settings.shadow or not settings.schedule.checks_drafts:
        told = "only record what it would have said" if settings.shadow else "remind the agent between steps"
        return [*lines, f"With these settings it will {told}. It will not check a draft before it runs."]
    return [
        *lines,
        *(_WITH_RULES if provider == "rules" else _WITH_A_MODEL).splitlines(),
        *_ALWAYS.splitlines(),
    ]

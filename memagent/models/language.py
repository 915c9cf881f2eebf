"""Use a language model as the memory agent, over any API, and learn what the model can do."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from .._support import prices, tracing
from .._support.usage import Usage
from ..errors import ModelError, QuotaError
from ..memory.agent import Answer, Question
from ..memory.tools import ToolCall
from ..wire.shapes import Json, string
from .api import Api, Completion, Post, merged
from .parsing import read_calls, without_thinking
from .prompt import Prompt, build

_MOST_SECONDS_IDLE = 8.0  # the longest total pause between the tries of one call, as the agent may be waiting
_BACK_OFF = wait_random_exponential(0.3)
_A_BROKEN_CALL = re.compile(r"pars|fail|malformed|generat")
_MISSES_THAT_PROVE = 2
# These are the numbers of calls that ask for JSON before tools are tried again. Repeating a refusal is cheap,
# but repeating a small model's useless reply is not.
_AFTER_A_REFUSAL, _AFTER_REPLIES, _LONGEST_STINT = 4, 32, 512


@dataclass
class ModelCapabilities:
    """What has been learned about a model, above all whether it can call tools.

    The fallback to JSON expires, and tool calls are then tried again.
    """

    needs_json: bool = False
    calls_tools: bool = False
    # Until the model has been tried, its replies are kept short, since a small model may ramble for minutes.
    tried: bool = False
    workarounds: frozenset[str] = frozenset()  # the changes with which a refused request went through
    not_before: float = 0.0  # the monotonic time until which the server has asked us to wait
    misses: int = 0  # replies in a row that called none of the tools on offer
    _stint: int = 0
    _left: int = 0

    def called_tools(self) -> None:
        self.needs_json, self.calls_tools, self.misses = False, True, 0

    def refused_tools(self) -> None:
        self._turn_to_json(_AFTER_A_REFUSAL)

    def wrote_its_calls(self) -> None:
        self._turn_to_json(_AFTER_REPLIES)

    def missed(self) -> None:
        self.misses += 1
        if self.misses >= _MISSES_THAT_PROVE:
            self._turn_to_json(_AFTER_REPLIES)

    def answered_in_json(self) -> None:
        self._left -= 1
        if not self._left:
            self.needs_json = self.tried = False

    def _turn_to_json(self, at_least: int) -> None:
        self.needs_json = True
        self._left = self._stint = min(max(at_least, 4 * self._stint), _LONGEST_STINT)


@dataclass(frozen=True)
class LanguageModel:
    provider: str
    model: str
    api: Api
    post: Post
    url: str
    capabilities: ModelCapabilities = field(default_factory=ModelCapabilities)
    prompter: Callable[[Question, bool], Prompt] = build
    patches: tuple[Json, ...] = ()  # merged into the body of each call, in turn
    second: tuple[Api, Post] | None = None  # the same model through another API, for when `api` is a dead end

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    def answer(self, question: Question) -> Answer:
        usage = Usage()
        for _ in range(3):  # At worst there is a short try, a full one, and one that asks for JSON.
            brief = not self.capabilities.tried
            completion, as_json = self._complete(question)
            usage += completion.usage
            calls, fault = _calls_in(completion, question)
            if not (
                (self.api.takes_schema or as_json) and self._learn(completion, calls, fault, as_json, brief)
            ):
                break
        return Answer(calls, usage, fault)

    def say(self, system: str, text: str) -> Completion:
        """Make a call that offers no tools."""
        return self.send(Prompt(system, (), text, []))

    def _learn(
        self, completion: Completion, calls: list[ToolCall], fault: str, as_json: bool, brief: bool
    ) -> bool:
        """Note what a completion shows about the model's use of tools.

        Return whether to ask again at once, in another way.
        """
        capabilities = self.capabilities
        if completion.reply.calls:
            capabilities.called_tools()
        elif as_json:
            capabilities.answered_in_json()
            return False
        elif capabilities.calls_tools:
            return False
        elif calls:
            capabilities.wrote_its_calls()
        elif fault and (not completion.cut_off or without_thinking(completion.reply.text).strip()):
            capabilities.missed()
        return not calls and (capabilities.needs_json or (brief and completion.cut_off))

    def _complete(self, question: Question) -> tuple[Completion, bool]:
        """Ask the model, and return its completion together with whether it was asked for JSON.

        If the server refuses tools or JSON, the other form is tried.
        """
        capabilities, as_json = self.capabilities, self.capabilities.needs_json
        try:
            return self._ask(question, as_json), as_json
        except ModelError as error:
            # The model has probably gone on rambling instead of calling a tool.
            if error.timed_out and capabilities.misses and not as_json:
                capabilities.missed()
            said = str(error).lower()
            refused = (self.api.takes_schema or self.second) and error.status in (400, 404, 422, 500, 501)
            if not (refused and (as_json or ("tool" in said and not capabilities.calls_tools))):
                raise
        completion = self._ask(question, not as_json)
        if as_json:
            capabilities.needs_json = False
        elif _A_BROKEN_CALL.search(said):
            capabilities.missed()
        else:
            capabilities.refused_tools()
        return completion, not as_json

    def _ask(self, question: Question, as_json: bool) -> Completion:
        brief = not (self.capabilities.tried or as_json)
        completion = self.send(replace(self.prompter(question, as_json), brief=brief))
        self.capabilities.tried = True
        return completion

    def send(self, prompt: Prompt) -> Completion:
        about = {"gen_ai.provider.name": self.provider, "gen_ai.request.model": self.model}
        prices.load_soon()
        with tracing.span("chat", self.model, about) as annotate:
            completion = self._with_workarounds(prompt)
            annotate(tracing.of_usage(completion.usage))
        if completion.usage.cost is not None:  # A coding agent's program reports the cost of its own call.
            return completion
        usage = prices.priced(completion.usage, self.provider, self.model, self.url)
        if usage.cost is None and completion.model:
            usage = prices.priced(completion.usage, self.provider, completion.model, self.url)
        return completion._replace(usage=usage)

    def _with_workarounds(self, prompt: Prompt) -> Completion:
        """Send a prompt, and change the request as each refusal says.

        A workaround is kept only if it works.
        """
        workarounds = self.capabilities.workarounds
        refusal: ModelError | None = None  # the first refusal that mentions tools
        while True:
            api, post = self._api_for(prompt, workarounds)
            body = api.body(self.model, prompt)
            for pattern, workaround in api.workarounds.items():
                body = merged(body, workaround(body)) if pattern in workarounds else body
            for patch in self.patches:
                body = merged(body, patch)
            try:
                response = api.exchange(partial(self._patiently, post), body, prompt)
            except ModelError as error:
                if not refusal and "tool" in str(error):
                    refusal = error
                untried = [p for p in api.workarounds if p not in workarounds and re.search(p, str(error))]
                if untried and not error.transient:
                    workarounds |= {untried[0]}
                    continue
                if not error.transient:
                    self.capabilities.workarounds = frozenset()  # the server may have changed
                if refusal and error.status not in (None, 429):
                    raise refusal from None  # no way to keep the tools has worked, so JSON is left to try
                raise
            self.capabilities.workarounds = workarounds
            return _read(api, response)

    def _api_for(self, prompt: Prompt, workarounds: frozenset[str]) -> tuple[Api, Post]:
        if (
            self.second
            and self.api.dead_end <= workarounds
            and (self.second[0].takes_schema or not prompt.schema)
        ):
            return self.second
        return self.api, self.post

    def _patiently(self, post: Post, body: Json) -> object:
        if (wait := self.capabilities.not_before - time.monotonic()) > 1:
            raise ModelError(f"{self.name} has asked for no calls for another {wait:.0f} s", 429)
        time.sleep(max(wait, 0))
        retrying = Retrying(
            retry=retry_if_exception(_worth_retrying),
            stop=lambda state: (
                stop_after_attempt(3)(state) or state.idle_for + state.upcoming_sleep > _MOST_SECONDS_IDLE
            ),
            wait=_wait,
            reraise=True,
        )
        try:
            return retrying(post, body)
        except ModelError as error:
            self.capabilities.not_before = time.monotonic() + error.retry_after
            raise


def _calls_in(completion: Completion, question: Question) -> tuple[list[ToolCall], str]:
    calls, fault = read_calls(completion.reply)
    if completion.cut_off:
        fault = "the reply was cut off by its token limit"
    elif not calls and not fault and question.ask != "update":
        fault = "the reply held no tool call"
    return calls, fault


def _read(api: Api, response: object) -> Completion:
    try:
        if isinstance(response, dict):
            if reason := api.declined(response):
                raise ModelError(f"the memory model declined to answer: {reason}", 200)
            return api.completion(response)._replace(model=string(response.get("model")))
    except (LookupError, TypeError, AttributeError):
        pass
    raise ModelError(f"the memory model's server sent no completion, but {str(response)[:120]!r}", 200)


def _worth_retrying(error: BaseException) -> bool:
    passing = isinstance(error, ModelError) and error.transient and not error.timed_out
    return passing and not isinstance(error, QuotaError)


def _wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return error.retry_after if isinstance(error, ModelError) and error.retry_after else _BACK_OFF(state)

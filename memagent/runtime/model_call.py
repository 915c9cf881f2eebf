"""One call of the agent's model.

The constructor gets its reminder, and `_plan` sends it and checks the reply.
"""

import time
from collections.abc import Awaitable, Callable, Generator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Generic

from .._support import prices
from .._support.lifecycle import off_loop
from .._support.masking import mask
from .._support.usage import Usage
from ..matching.sanitize import Sanitizer
from ..memory.evidence import full_text
from ..memory.history import FAULT, LATE, NO_PIN, REFUSED
from ..memory.reminder import after_text
from ..models.rules import Rules
from ..run import Request, Step
from ..store.changes import AgentCost
from ..wire.shapes import Reply, is_compaction
from .active_run import ActiveRun
from .gate import Gate, Held, Holds
from .messages import InContext, M, MessageAdapter, Outgoing, Response, context_of, everything
from .notes import Notes, Placed
from .registry import Caller, Registry
from .services import Services

_BLANK = "the model answered it with nothing"
_MOST_STOPS = 2
# Time is reserved for a second call that takes this many times as long as the first.
_SECOND_CALL_MAY_TAKE = 1.5
# We use only this share of the client's timeout, because its clock started before ours and the reply has yet
# to reach it.
_SHARE_OF_TIMEOUT = 0.9
_CHARACTERS_IN_A_TOKEN = 4


class ModelCall(Generic[M]):
    """One call of the agent's model, with its reminder and the check of its draft.

    No method raises a fault of memagent's own: the agent's own messages are sent instead.
    """

    def __init__(
        self, services: Services, runs: Registry, adapter: MessageAdapter[M], caller: Caller
    ) -> None:
        """Find the request's run, and get the reminder for it. This may wait for a review."""
        self._services, self._faults, self._url, self._caller = services, services.faults, adapter.url, caller
        self._notes = notes = Notes(adapter, services.pins, services.refusals, services.faults)
        self._request = Request(())
        self._run: ActiveRun | None = None
        self._step = 0  # the number of the step that the request asks for
        self._in_context: InContext = everything
        self._reminder: Placed[M] | None = None  # the reminder in the request whose reply the agent is to get
        # This is the reminder that stopped a draft, while the second request is under way.
        self._stop: Placed[M] | None = None
        self._sendings, self._holds_drafts, self._checked = 0, False, False
        self.holds: Holds = "nothing"  # which part of a stream is held back
        self._holds_text = services.settings.hold_streams or caller.acts_in_text
        self._held: Held | None = None
        # Once there is a draft, a later reply must arrive whole before it can replace the draft.
        self._has_draft = False
        self._stop_notes = ""  # all notes in the last request that followed a stop
        self._clean: Callable[[str], str] = mask
        self._began = self._sent = time.monotonic()
        deadline = services.deadline()
        caller.requests += 1
        with self._faults.shield("request"):
            self._request = request = adapter.read()
            # Pins are restored even when memagent is disabled, since a request that lacks one is refused.
            notes.restore(request, deadline, scoped=bool(caller.scope) or caller.only_pins)
            if caller.only_pins or services.settings.disabled:
                return
            stated = services.settings.user_turns, caller.user_turns
            meant = replace(request, turns=list(caller.reread(request))) if caller.reread else request
            sanitizer = Sanitizer.of(*stated, has_tools=request.has_tools, turns=meant.turns)
            sanitizer = services.private(sanitizer, adapter.secrets)
            agent = services.agent or services.borrowed_models.agent(adapter.client_config())
            self._run = run = runs.find(meant, caller, sanitizer, agent, deadline)
            self._step, self._in_context = run.next_step, context_of(request, notes.pinned, sanitizer.clean)
            if agent and request.can_ask_again:
                self._holds_drafts, self._clean = run.holds_drafts, sanitizer.clean
                if run.holds_streams:
                    self.holds = "everything" if self._holds_text else "calls"
            if request.changeable and (
                reminder := run.before_call(self._in_context, deadline, shows_drafts=request.can_ask_again)
            ):
                self._reminder = notes.place(reminder, run.run.id, reminder.note, deadline)

    def run(self, send: Callable[[Outgoing[M]], Response], held: Held | None = None) -> Response:
        """Make the call, and return the response that the agent is to get.

        A stream is read through a `gate`. Its reader then calls this method again, with what the gate has
        `held`.
        """
        plan = self._plan(held)
        try:
            step = next(plan)
            while not isinstance(step, Response):
                step = plan.send(send(step))
        except BaseException:
            self.abandon()
            raise
        return step

    async def arun(
        self, send: Callable[[Outgoing[M]], Awaitable[Response]], held: Held | None = None
    ) -> Response:
        """Make the call as `run` does, but asynchronously.

        `send` need not enforce the time limit, because it is cancelled when the time runs out.
        """
        from anyio import move_on_after

        plan = self._plan(held)
        try:
            step = await off_loop(plan.__next__, lambda _: self.abandon()) if held else next(plan)
            while not isinstance(step, Response):
                response = Response(TimeoutError())
                with move_on_after(step.within) if step.within else nullcontext():
                    response = await send(step)
                # The rest of the plan cannot block, so it may run on the event loop.
                if response.ok and not (self._holds_drafts and response.reply):
                    step = plan.send(response)
                else:
                    step = await off_loop(partial(plan.send, response), lambda _: self.abandon())
        except BaseException:
            self.abandon()
            raise
        return step

    def _plan(self, held: Held | None) -> Generator[Outgoing[M] | Response, Response, None]:
        """Yield each request to send and receive its response, and finally yield the response for the agent.

        The generator does no sending itself, so that the sync and async paths can share it.
        """
        if held:  # A stream's client times each silence separately, so its clock starts at the last event.
            self._held, self._began, self._sent = held, held.since, held.since
        draft = final = held.draft if held else (yield from self._send())
        self._has_draft = bool(draft.reply)
        if (reminder := self._reminder) and (blank := self._blank_reply(draft)):
            plain = yield self.outgoing(plain=True)
            if joined := self._joined(plain):
                with self._faults.shield("request"):
                    reminder.injection.charge(self._cost_of(blank), extra_calls=1)
                self._withdraw(_BLANK)
                draft, final = plain, joined
        for _ in range(_MOST_STOPS):
            self._check(draft)
            if not self._stop:
                break
            second = yield self.outgoing()
            if not (joined := self._accept(draft, second)):
                break
            draft, final = second, joined
        if not final.ok:
            self.abandon()
        elif final.reply:
            self.record_reply(final.reply)
        if self._reminder:
            self._notes.accepted(self._reminder)
        yield final

    def _send(self) -> Generator[Outgoing[M], Response, Response]:
        """Send the request, and send it again if it was refused because of a reminder or a lost pin."""
        notes = self._notes
        response = yield self.outgoing()
        if (reminder := self._reminder) and response.refused and not notes.lost_pins(response):
            self._withdraw(REFUSED)
            refusal, response = response, (yield self.outgoing())
            if response.ok:
                notes.refused(reminder, refusal)
        if lost := notes.lost_pins(response):
            self._withdraw(NO_PIN)
            notes.drop_thinking(lost)
            # A side call may have changed the history, so its refusal is not remembered for later requests.
            if not self._caller.only_pins:
                with self._faults.shield("pin"):
                    self._services.pins.drop_thinking(lost)
            repaired = yield self.outgoing()
            response = repaired if repaired.ok else response
        return response

    def outgoing(self, *, plain: bool = False) -> Outgoing[M]:
        """Return the next request to send, with its reminder unless it is to be `plain`."""
        placed = None if plain else self._stop or self._reminder
        # A second request must end in time for the agent to get the stopped draft instead.
        left = self._time_left() if self._stop else None
        within, attempt = None if left is None else max(left, 0.001), self._sendings
        self._sendings, self._sent = attempt + 1, time.monotonic()
        messages = placed.messages if placed else self._notes.plain
        return Outgoing(messages, self._has_draft, within, attempt)

    def gate(self) -> Gate[Any]:
        """Return the gate through which the agent is to read this call's stream."""
        return Gate(self.holds, has_tools=self._request.has_tools)

    def record_reply(self, read: Callable[[], Reply]) -> None:
        """Record the reply that the agent gets. A stream's reader calls this when the stream ends."""
        with self._faults.shield("reply"):
            reply, request = read(), self._request
            self._record_cost(reply)
            for turn in reply.turns:
                self._notes.bind_pin(self._reminder, turn.signature, *reply.tokens)
                if not (run := self._run):
                    continue
                if begun := request.resumes:
                    text = "\n".join(filter(None, [begun.text, turn.text]))
                    turn = turn._replace(text=text, calls=begun.calls + turn.calls)
                self._caller.got_reply = True
                if reply.tokens:  # The reply is paused, and the same request will be sent again to resume it.
                    run.fingerprint.expects_retry = True
                is_a_move = not (reply.queued or request.compacts or is_compaction(turn))
                if is_a_move and not self._checked and self._step == run.next_step:
                    self._checked = True
                    run.check(turn, self._in_context, hold=self._would_have_held(reply))
                run.record(Step(turn, reply.results), open_as=self._step, ids=reply.ids)
                run.prepare_for_termination()

    def abandon(self) -> None:
        """Note that the agent will get no reply to this request, because it failed or was cancelled."""
        stop, reminder, self._stop, self._reminder = self._stop, self._reminder, None, None
        if stop:
            self._notes.withdraw(stop, LATE)
        with self._faults.shield("request"):
            if reminder:
                self._notes.bind_pin(reminder)
                if not self._sendings:
                    reminder.injection.cancel()
            if self._run:
                self._run.fingerprint.expects_retry = True

    def _would_have_held(self, reply: Reply) -> bool:
        """Say whether a live run would have held this streamed reply.

        A shadow lets each stream through, and then checks its reply as if it had been held.
        """
        is_shadow = self._holds_drafts and self._services.schedule.checks_drafts and self.holds == "nothing"
        can_hold = is_shadow and not reply.hosted and len(reply.turns) == 1
        return can_hold and bool(reply.turns[0].calls or self._holds_text)

    def _check(self, response: Response) -> None:
        """Show the draft to the run, and prepare another request if it is stopped."""
        with self._faults.shield("draft"):
            if not ((run := self._run) and self._holds_drafts and response.ok and response.reply):
                return
            reply, deadline = response.reply(), self._services.deadline()
            if (left := self._time_left()) is not None:
                deadline = deadline.at_most(left - _SECOND_CALL_MAY_TAKE * (time.monotonic() - self._sent))
            if reply.hosted or len(reply.turns) != 1 or self._step != run.next_step or deadline.left == 0:
                return
            self._checked = True
            # The harness could not read the reply, so it will run none of the calls.
            if isinstance(response.value, Exception):
                return
            if stop := run.check(reply.turns[0], self._in_context, deadline):
                shown = self._clean(self._held.shown) if self._held else ""
                earlier = self._stop_notes or (self._reminder.injection.note if self._reminder else "")
                self._stop_notes = f"{earlier}\n{after_text(stop.note, shown)}".lstrip()
                deadline, signs = self._services.deadline(), not (self._held and self._held.begun)
                self._stop = self._notes.place(stop, run.run.id, self._stop_notes, deadline, signs=signs)
                if reply.model:
                    prices.load_soon()

    def _accept(self, draft: Response, second: Response) -> Response | None:
        """Return what the agent gets in place of a stopped draft, or None if asking once more has failed."""
        stop, self._stop = self._stop, None
        if not stop:  # the call was cancelled meanwhile
            return None
        if not (joined := self._joined(second)):
            self._give_up(stop, second)
            return None
        with self._faults.shield("draft"):
            if _is_empty(second):  # Most loops would take an empty reply for the end of the task.
                stop.injection.charge(self._cost_of(_read(second)))
                self._notes.withdraw(stop, _BLANK)
                return None
            stop.injection.charge(self._cost_of(_read(draft)))
            if self._held and self._held.begun:
                # The agent has the draft's id, under which the server keeps the stopped call. Later requests
                # that name that id must go to the second reply instead.
                for known_as, kept_as in zip(
                    _read(self._held.draft).ids[:1], _read(second).ids, strict=False
                ):
                    self._services.pins.redirect(known_as, kept_as, self._services.deadline())
                return joined
        self._notes.bind_pin(self._reminder)
        self._reminder = stop
        return joined

    def _joined(self, second: Response) -> Response | None:
        """Return a later response as the agent would get it, or None if it holds no whole reply."""
        with self._faults.shield("reply"):
            if second.ok and second.reply and second.reply().turns:
                return self._held.join(second) if self._held else second
        return None

    def _give_up(self, stop: Placed[M], second: Response) -> None:
        late = isinstance(second.value, TimeoutError)
        self._notes.withdraw(stop, LATE if late else REFUSED if second.status >= 400 else FAULT)
        if second.refused:
            self._notes.refused(stop, second)
        else:
            cause = f"status {second.status}" if second.status >= 300 else "no whole reply came"
            self._faults.record("draft", f"asking once more failed: {'time ran out' if late else cause}")

    def _time_left(self) -> float | None:
        """Return the seconds until the agent's client gives up, if it has said when it would."""
        timeout = self._request.timeout
        return None if timeout is None else self._began + _SHARE_OF_TIMEOUT * timeout - time.monotonic()

    def _withdraw(self, reason: str) -> None:
        reminder, self._reminder = self._reminder, None
        if reminder:
            self._notes.withdraw(reminder, reason)

    def _blank_reply(self, response: Response) -> Reply | None:
        """Return the response's reply if it is blank and the request can be sent again, or else None.

        Claude may take text after a tool's result for the end of its turn, and a blank reply ends most loops.
        """
        with suppress(Exception):  # `record_reply` reports a reply that cannot be read
            if response.reply and response.reply().blank and self._request.can_ask_again:
                return response.reply()
        return None

    def _record_cost(self, reply: Reply) -> None:
        """Store what the agent's own reply cost, to compare it with memory's cost.

        Nothing is stored under `rules`, which costs nothing.
        """
        if self._run and reply.model and self._services.settings.model != Rules.name:
            prices.load_soon()
            price = partial(_priced, self._usage_of(reply), reply.model, self._url)
            self._services.store.put(AgentCost(self._run.run.id, price))

    def _cost_of(self, reply: Reply) -> Usage:
        return _priced(self._usage_of(reply), reply.model, self._url)

    def _usage_of(self, reply: Reply) -> Usage:
        """Return a reply's usage, or an estimate if it reports none.

        A Chat Completions stream reports no usage unless the agent asks for it.
        """
        if reply.usage.output_tokens or reply.usage.cost is not None or not reply.model:
            return reply.usage
        read, written = (sum(map(len, map(full_text, turns))) for turns in (self._request.turns, reply.turns))
        return Usage(1, read // _CHARACTERS_IN_A_TOKEN, output_tokens=written // _CHARACTERS_IN_A_TOKEN)


def _priced(usage: Usage, model: str, url: str) -> Usage:
    """Return the usage with its cost, unless a harness has priced it already or the model is unknown."""
    return prices.priced(usage, "", model, url) if model and usage.cost is None else usage


def _read(response: Response) -> Reply:
    return response.reply() if response.reply else Reply([])


def _is_empty(response: Response) -> bool:
    if not response.reply or isinstance(response.value, Exception):
        return False
    reply = response.reply()  # A reply with a token is only paused, so it does not count as empty.
    return not reply.tokens and not any(turn.text.strip() or turn.calls for turn in reply.turns)

"""The host comes first when it forks, when a worker ends, and when it is told to stop."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hosts import HANG, output_of, program, proxy
from loopback import SILENT, Say, save, shell
from loops import REMINDING, Chat, client_for, play

import memagent

LAST_RULE = "Always use pnpm"
DEADLINE = 3


def test_a_run_that_is_open_across_a_fork_reminds_in_the_child(provider, model, stored):
    provider.memory = lambda _: REMINDING
    reminder = output_of(f"""
        import multiprocessing, memagent

        def go_on():
            with run:
                print(run.reminder(), flush=True)

        run = memagent.Sidecar(**{model}).run("Fix the build. Never touch tests/.")
        run.record("ls", "ok")
        child = multiprocessing.get_context("fork").Process(target=go_on)
        child.start()
        child.join()
        sys.exit(child.exitcode)
    """)
    assert "leave tests/ alone" in reminder
    (history,) = stored()
    assert [step for step, _ in history.reminders] == [2]


def test_a_child_does_not_wait_for_a_check_that_only_its_parent_is_making():
    faults = output_of("""
        import os, threading, memagent
        from memagent.run import Step, Turn

        class Stuck:
            def answer(self, question):
                threading.Event().wait()

        sidecar = memagent.Sidecar(model=Stuck(), preset="check", deadline=0.5, store=":memory:")
        run = sidecar.open_run([Turn("user", "Fix the build.")], sidecar.caller())
        run.check(Turn("agent", "Done."), hold=False)
        if not os.fork():
            run.record(Step(Turn("agent", "Done."), (Turn("user", "Go on."),)))
            print(run.before_call(), dict(sidecar.faults.counts), flush=True)
            os._exit(0)
        os.wait()
        os._exit(0)
    """)
    assert faults.strip() == "None {}"


@pytest.mark.parametrize("preset", ["standard", "lean"])
def test_a_worker_that_exits_stores_its_last_step_and_its_last_rule(provider, model, stored, preset):
    saved = save("pnpm", LAST_RULE, lasting=True)
    provider.memory = lambda seen: Say(calls=[saved, SILENT] if LAST_RULE in seen.text else [SILENT])
    output_of(f"""
        import multiprocessing

        def work():
            import memagent, openai
            from loops import Chat, play

            client = openai.OpenAI(base_url="{provider.url}", api_key="agent-key")
            client = memagent.wrap(client, scope="home", preset="{preset}", **{model})
            agent = play(client, Chat(), 2)
            agent.history.append({{"role": "user", "content": "{LAST_RULE}."}})
            play(client, agent, 1)

        if __name__ == "__main__":
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start()
            worker.join()
            sys.exit(worker.exitcode)
    """)
    assert [len(history.run.steps) for history in stored()] == [3]
    assert [entry["quote"] for entry in memagent.Store().entries("home")] == [LAST_RULE]


def test_a_pool_that_terminates_its_workers_loses_no_step_and_no_rule(provider, model, stored):
    provider.memory = lambda _: Say(calls=[save("pnpm", LAST_RULE, lasting=True), SILENT])
    output_of(f"""
        import multiprocessing, memagent, openai
        from loops import Chat, play

        def work(preset):
            client = openai.OpenAI(base_url="{provider.url}", api_key="agent-key")
            play(memagent.wrap(client, scope=preset, preset=preset, **{model}), Chat("{LAST_RULE}."), 1)

        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(work, ["check", "standard", "lean"])
    """)
    assert [len(history.run.steps) for history in stored()] == [1, 1, 1]
    for scope in ("check", "standard", "lean"):
        assert [entry["quote"] for entry in memagent.Store().entries(scope)] == [LAST_RULE]


@pytest.fixture
def in_review(provider):
    """Every review hangs. The event is set by the first."""
    begun = threading.Event()
    provider.memory = lambda _: begun.set() or (provider.released.wait() and Say(calls=[SILENT]))
    return begun


def deadlines_to_exit(process, number):
    """One deadline and the time to exit come to less than two, which leaves a whole deadline of slack."""
    started = time.monotonic()
    process.send_signal(number)
    process.communicate(timeout=HANG)
    return (time.monotonic() - started) / DEADLINE


def test_ctrl_c_waits_one_deadline_for_a_memory_model_that_hangs(provider, model, in_review):
    provider.agent = lambda _: shell("git push")
    source = f"""
        import signal, memagent, openai
        from loops import Chat, play

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        client = openai.OpenAI(base_url="{provider.url}", api_key="agent-key")
        memagent.with_memory(scope="home", deadline={DEADLINE}, **{model})(play)(client, Chat())
    """
    with program(source) as host:
        assert in_review.wait(HANG)
        assert deadlines_to_exit(host, signal.SIGINT) < 2
    assert host.returncode in (-signal.SIGINT, 1)  # Python gives 1 if a module is imported as it exits


def test_sigterm_to_the_proxy_waits_one_deadline_for_a_memory_model_that_hangs(provider, model, in_review):
    with ThreadPoolExecutor(1) as pool, proxy(provider, scope="home", deadline=DEADLINE, **model) as served:
        agent = pool.submit(play, client_for(Chat, served), Chat(), 2)
        assert in_review.wait(HANG)
        assert deadlines_to_exit(served, signal.SIGTERM) < 2
    assert served.returncode == 0
    assert agent.exception() is None, "the open request was cut off"

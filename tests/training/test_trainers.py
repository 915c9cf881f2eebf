"""Real steps of both trainers, on a tiny model that is made here. This proves plumbing, not skill."""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from loopback import Say
from peft import PeftModel
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    LlamaConfig,
    PreTrainedTokenizerFast,
    Qwen3_5Config,
    Qwen3_5ForConditionalGeneration,
)

import memagent
from memagent.cli import app
from memagent.errors import SettingsError
from memagent.training import examples
from memagent.training.trainers import knows_format, rendered, teach_format

SILENT = '<tool_call>{"name": "stay_silent", "arguments": {}}</tool_call>'


def train(*arguments):
    app(["train", *map(str, arguments)], standalone_mode=False)


def weights(folder):
    return torch.nn.utils.parameters_to_vector(AutoModelForCausalLM.from_pretrained(folder).parameters())


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Examples in `data`, and an untrained model in `base`."""
    home = tmp_path_factory.mktemp("training")
    train("data", "--tasks", 4, "--silence", 9, "--out", home / "data")
    words = Tokenizer(models.BPE())
    words.pre_tokenizer, words.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    texts = [example.messages[1].content + SILENT for example in examples.read(home / "data")]
    words.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=600, initial_alphabet=alphabet))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<|im_end|>")
    tokenizer.add_tokens([SILENT])  # as one token, it is a reply that so small a model can learn
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.12, **shape)
    AutoModelForCausalLM.from_config(config).save_pretrained(home / "base")
    tokenizer.save_pretrained(home / "base")
    return home


def sft(home, out, *more):
    flags = ["--steps", 60, "--batch", 1, "--learning-rate", 1e-2, "--save-every", 25]
    train("sft", "--data", home / "data", "--base", home / "base", "--out", out, *flags, *more)


@pytest.fixture(scope="module")
def tuned(home):
    sft(home, home / "sft", "--brief")
    return home / "sft"


def test_sft_changes_the_weights_and_both_forms_of_them_reload(home, tuned):
    assert not torch.equal(weights(tuned), weights(home / "base"))
    adapted = PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(home / "base"), tuned / "adapter"
    )
    merged = torch.nn.utils.parameters_to_vector(adapted.merge_and_unload().parameters())
    assert torch.allclose(merged, weights(tuned))
    log = json.loads((tuned / "checkpoint-60/trainer_state.json").read_text())["log_history"]
    assert log[-1]["loss"] < log[0]["loss"] / 2


def test_a_model_that_also_reads_images_keeps_what_it_learned(home):
    tokenizer = AutoTokenizer.from_pretrained(home / "base")
    text = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": len(tokenizer)}
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "out_hidden_size": 32}
    config = Qwen3_5Config(text_config=text | {"layer_types": ["full_attention"]}, vision_config=vision)
    Qwen3_5ForConditionalGeneration(config).save_pretrained("base")
    tokenizer.save_pretrained("base")
    train("sft", "--data", home / "data", "--base", "base", "--out", "out", "--steps", 2, "--brief")
    assert 0 < (weights("out") - weights("base")).abs().max() < 0.01


def test_a_training_that_was_killed_ends_with_the_same_weights(home, tuned, monkeypatch):
    from trl import SFTTrainer

    steps, real = [], SFTTrainer.training_step

    def step(trainer, *more):
        steps.append(trainer.state.global_step)
        if len(steps) == 40:
            raise MemoryError
        return real(trainer, *more)

    monkeypatch.setattr(SFTTrainer, "training_step", step)
    with pytest.raises(MemoryError):
        sft(home, "out", "--brief")
    Path("out/checkpoint-50").mkdir()  # as a kill would leave one that was being written
    sft(home, "out", "--brief")
    assert steps[40:] == list(range(25, 60))
    assert torch.allclose(weights("out"), weights(tuned), atol=1e-4)


def test_grpo_changes_the_weights_and_they_reload(home, tuned, provider, monkeypatch):
    monkeypatch.setattr("memagent.training.trainers._LONGEST_REPLY", 8)
    provider.agent = lambda _: Say("amber")
    flags = ["--agent", "openai:a", "--agent-base-url", provider.url, "--data", home / "data", "--out", "out"]
    with pytest.raises(SettingsError, match="has not learned the tools"):
        train("grpo", "--base", home / "base", *flags)
    train("grpo", "--base", tuned, *flags, "--steps", 5, "--learning-rate", 1e-3)
    assert not torch.equal(weights("out"), weights(tuned))
    log = json.loads(Path("out/checkpoint-5/trainer_state.json").read_text())["log_history"]
    assert log[-1]["reward_std"] > 0
    assert knows_format(AutoTokenizer.from_pretrained("out"))


@pytest.mark.parametrize("brief", [False, True])
def test_what_the_template_writes_is_read_back_as_the_same_calls(home, brief):
    tokenizer = AutoTokenizer.from_pretrained(home / "base")
    teach_format(tokenizer, brief=brief)
    for example in examples.read(home / "data"):
        prompt, reply = rendered(tokenizer, example)
        assert tokenizer.parse_response(reply, prefix=prompt)["tool_calls"] == example.chat[-1]["tool_calls"]
        assert example.messages[1].content in prompt
        assert (example.messages[0].content in prompt, "memory_delete" in prompt) == (not brief, not brief)


def test_the_documented_command_serves_the_result_as_a_model(tuned, stored):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        tuned,
        "--host=127.0.0.1",
        f"--port={port}",
    ]
    with subprocess.Popen(command) as server:
        try:
            for _ in range(1200):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                assert server.poll() is None
                time.sleep(0.2)
            served = {"model": f"openai:{tuned}", "base_url": f"http://127.0.0.1:{port}/v1", "deadline": 200}
            with memagent.Sidecar(**served).run("Set up the maple project.") as run:
                run.record("read(faq.txt)", "It is one page long.")
                run.reminder()
        finally:
            server.terminate()
    ((review,),) = (history.reviews for history in stored())
    assert ([operation.tool for operation in review.operations], review.fault) == (["stay_silent"], "")

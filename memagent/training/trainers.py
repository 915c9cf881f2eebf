"""The two trainers. Each tunes a LoRA adapter on a base model, and leaves a merged model to serve."""

import os
from collections.abc import Sequence
from importlib import resources
from typing import Any

# TRL reports each training to Hugging Face unless this is set before it is imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from ..errors import SettingsError
from .examples import Example, Origin
from .recipe import Recipe
from .reward import Reward

_LONGEST_REPLY = 256


def sft(examples: Sequence[Example], recipe: Recipe, *, brief: bool) -> None:
    """Tune a model to copy the examples' replies."""
    tokenizer = _tokenizer_of(recipe)
    teach_format(tokenizer, brief=brief)
    rows = []
    for example in examples:
        # Apart, as a server meets them: no token may span the prompt's end.
        prompt, reply = tokenizer([*rendered(tokenizer, example)], add_special_tokens=False)["input_ids"]
        rows.append({"input_ids": prompt + reply, "completion_mask": [0] * len(prompt) + [1] * len(reply)})
    longest = max(len(row["input_ids"]) for row in rows)
    limit = getattr(
        AutoConfig.from_pretrained(recipe.base).get_text_config(), "max_position_embeddings", longest
    )
    if longest > limit:
        raise SettingsError(
            f"an example has {longest} tokens and the model reads {limit}; try `train data --window`"
        )
    config = SFTConfig(
        **_arguments(recipe), per_device_train_batch_size=1, max_length=None, completion_only_loss=True
    )
    trainer = SFTTrainer(
        _model_of(recipe),
        config,
        train_dataset=Dataset.from_list(rows),
        processing_class=tokenizer,
        peft_config=_lora(recipe),
    )
    _train(trainer, recipe)


def grpo(examples: Sequence[Example], recipe: Recipe, reward: Reward, *, group: int) -> None:
    """Of several replies to one prompt, make the model give more of those that served the agent."""
    tokenizer = _tokenizer_of(recipe)
    if not knows_format(tokenizer):
        raise SettingsError(f"{recipe.base} has not learned the tools; start from the --out of `train sft`")
    rows = [
        {"prompt": rendered(tokenizer, example)[0], "origin": example.origin.model_dump()}
        for example in examples
        if example.origin
    ]

    def outcome(completions: list[str], origin: list[dict[str, object]], **_: object) -> list[float]:
        return [
            reward(Origin.model_validate(at), reply) for at, reply in zip(origin, completions, strict=True)
        ]

    config = GRPOConfig(
        **_arguments(recipe),
        per_device_train_batch_size=group,
        num_generations=group,
        max_completion_length=_LONGEST_REPLY,
        scale_rewards="none",  # scaled, a reminder's small price would weigh as much as a failed task
    )
    trainer = GRPOTrainer(
        _model_of(recipe),
        outcome,
        config,
        train_dataset=Dataset.from_list(rows),
        processing_class=tokenizer,
        peft_config=_lora(recipe),
    )
    _train(trainer, recipe)


def _tokenizer_of(recipe: Recipe) -> Any:
    try:
        return AutoTokenizer.from_pretrained(recipe.base)
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot load the model {recipe.base}: {error}") from None


def _model_of(recipe: Recipe) -> Any:
    """Given a name, TRL would load a model's vision part too, under names that the merge would not find."""
    return AutoModelForCausalLM.from_pretrained(
        recipe.base, dtype=torch.bfloat16 if _half_precision() else torch.float32
    )


def _lora(recipe: Recipe) -> LoraConfig:
    return LoraConfig(
        task_type="CAUSAL_LM", r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules="all-linear"
    )


def _arguments(recipe: Recipe) -> dict[str, Any]:
    on_cpu = not torch.accelerator.is_available()
    return {
        "output_dir": str(recipe.out),
        "use_cpu": on_cpu,
        "bf16": _half_precision(),
        "activation_checkpointing": not on_cpu,  # it trades time for memory, and a CPU is short of time
        "gradient_accumulation_steps": recipe.batch,
        "num_train_epochs": 1,
        "max_steps": recipe.steps or -1,
        "learning_rate": recipe.learning_rate,
        "warmup_steps": 0.05,
        "logging_steps": min(recipe.save_every, 5),
        "save_steps": recipe.save_every,
        "save_total_limit": 2,
        "report_to": "none",
    }


def _train(trainer: Any, recipe: Recipe) -> None:
    """Go on from the last whole checkpoint, and leave the merged model in `out` and the adapter within it."""
    whole = [state.parent for state in recipe.out.glob("checkpoint-*/trainer_state.json")]  # written last
    last = max(whole, key=lambda folder: int(folder.name.rpartition("-")[2]), default=None)
    trainer.train(resume_from_checkpoint=last and str(last))
    trainer.save_model(str(recipe.out / "adapter"))
    if trainer.is_world_process_zero():
        # From the files, because the trainer's own copy may be spread over many devices.
        adapted = PeftModel.from_pretrained(_model_of(recipe), recipe.out / "adapter", torch_device="cpu")
        merged = adapted.merge_and_unload()
        tokenizer = trainer.processing_class
        # Memory calls set no temperature, so this is what a server will use.
        merged.generation_config = GenerationConfig(
            do_sample=False, eos_token_id=tokenizer.eos_token_id, pad_token_id=tokenizer.pad_token_id
        )
        merged.save_pretrained(recipe.out)
        tokenizer.save_pretrained(recipe.out)


def _half_precision() -> bool:
    return bool(torch.cuda.is_available() and torch.cuda.is_bf16_supported())


def teach_format(tokenizer: Any, *, brief: bool) -> None:
    """One format for every base model: many know no tools, and others would think before each review."""
    template = resources.files("memagent.prompts").joinpath("chat.txt").read_text(encoding="utf-8")
    tokenizer.chat_template = f"{{%- set brief = {str(brief).lower()} -%}}\n{template}"
    tokenizer.add_bos_token = False  # a server adds none to a rendered chat
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    call = {"open": "<tool_call>", "close": "</tool_call>", "repeats": True, "content": "json"}
    tokenizer.response_template = {
        "defaults": {"role": "assistant"},
        "start_anchor": "<|im_start|>assistant\n",
        "fields": {
            "tool_calls": call | {"transform": {"type": "function", "function": "{content}"}},
            "content": {"close": tokenizer.eos_token, "content": "text"},
        },
    }


def rendered(tokenizer: Any, example: Example) -> tuple[str, str]:
    """The prompt, and the reply up to its end mark."""
    chat, options = example.chat, {"tools": example.tools, "tokenize": False}
    prompt = tokenizer.apply_chat_template(chat[:-1], add_generation_prompt=True, **options)
    return prompt, tokenizer.apply_chat_template(chat, **options).removeprefix(prompt).removesuffix("\n")


def knows_format(tokenizer: Any) -> bool:
    return str(tokenizer.chat_template).startswith("{%- set brief = ")

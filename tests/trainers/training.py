"""Trains a tiny random model with real TRL: `python training.py SCENARIO` in `.venv-model`, in an empty directory.

Each scenario records into the store that RUNS_ROOT names, and writes what the trainer itself saw to `seen-RANK.json`.
"""

import asyncio
import json
import sys
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from accelerate import PartialState
from datasets import Dataset, load_dataset
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM, TrainerCallback, set_seed
from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer, RLOOConfig, RLOOTrainer

from runreg.registry import Registry
from runreg.registry.trainers import RunregCallback

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMON = {"report_to": "none", "use_cpu": True, "bf16": False, "logging_steps": 1, "disable_tqdm": True}
GRPO = COMMON | {"max_completion_length": 6, "num_generations": 4, "save_steps": 2, "learning_rate": 1e-3}
# Prints each field that the export fills, as the templates of models that call tools do.
TOOL_TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% for message in messages %}<{{ message.role }}>: {{ message.content }}"
    "{% for call in message.tool_calls or [] %}{{ call.function.name }}{{ call.function.arguments | tojson }}"
    "{% endfor %};{% endfor %}{% if add_generation_prompt %}<assistant>:{% endif %}"
)
seen = {"rollouts": []}


def tiny():
    """Save a model that has a real tokenizer, since TRL loads its reference model by name."""
    tokenizer, directory = AutoTokenizer.from_pretrained(TOKENIZER), "tiny"
    set_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokens = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes, **tokens)).save_pretrained(directory)
    PartialState(cpu=True).wait_for_everyone()  # only the main process saves
    return {"model": directory, "processing_class": tokenizer}


def sums(numbers, *, chat=True):
    def prompt(number):
        question = f"What is {number} + 1?"
        return [{"role": "system", "content": "Add."}, {"role": "user", "content": question}] if chat else question

    rows = [{"prompt": prompt(n), "id": f"sum/{n}", "answer": str(n + 1), "is_even": n % 2 == 0} for n in numbers]
    return Dataset.from_list(rows)


def text_of(completion):
    return completion if isinstance(completion, str) else completion[-1]["content"]


def length(completions, id, **_):
    seen["rollouts"] += [[task, text_of(completion)] for task, completion in zip(id, completions, strict=True)]
    return [len(text_of(completion)) / 10 for completion in completions]


def letters(completions, is_even, letter, **_):
    return [
        text_of(each).count(letter) if applies else None for each, applies in zip(completions, is_even, strict=True)
    ]


class Judge:
    async def __call__(self, completions, **_):
        await asyncio.sleep(0)
        return [float(len(text_of(completion)) % 2) for completion in completions]


def grpo():
    """Several kinds of reward function with weights, accumulated gradients, two eval sets, and a last eval."""
    args = GRPOConfig(
        "out",
        **GRPO,
        max_steps=4,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        reward_weights=[1, 0.5, 2],
        eval_strategy="steps",
        eval_steps=2,
        per_device_eval_batch_size=4,
        num_generations_eval=2,
    )
    callback = RunregCallback(experiment="sums", model="tiny")
    trainer = GRPOTrainer(
        **tiny(),
        args=args,
        reward_funcs=callback.wrap_rewards(length, partial(letters, letter="e"), Judge()),
        train_dataset=sums(range(8)),
        eval_dataset={"near": sums([10, 11]), "far": sums([90, 91])},
        callbacks=[callback],
    )
    trainer.train()
    trainer.evaluate(sums([50, 51]), metric_key_prefix="test")
    return trainer


def resumed():
    """Text prompts. A reward function raises in step 4, and the training goes on from the checkpoint of step 2."""

    def train(output_dir, checkpoint=None):
        def fragile(trainer_state, **arguments):
            if not checkpoint and trainer_state.global_step == 3:
                raise TimeoutError("The sandbox is gone.")
            return length(**arguments)

        with RunregCallback(experiment=output_dir, checkpoints="copy") as callback:
            args = GRPOConfig(output_dir, **GRPO, max_steps=4, per_device_train_batch_size=4)
            rewards, tasks = callback.wrap_rewards(fragile), sums(range(8), chat=False)
            trainer = GRPOTrainer(**tiny(), args=args, reward_funcs=rewards, train_dataset=tasks, callbacks=[callback])
            trainer.train(resume_from_checkpoint=checkpoint)
        return trainer

    try:
        train("out")
    except TimeoutError:
        train("fork", "out/checkpoint-2")
        return train("out", "out/checkpoint-2")


def best():
    """An eval is aborted before the training. The best checkpoint is the first, and is evaluated afterwards."""
    calls, bonus = count(1), 0

    def age(completions, trainer_state, **_):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return [bonus + trainer_state.global_step] * len(completions)

    class Age(TrainerCallback):
        def on_evaluate(self, args, state, control, metrics, **_):
            metrics["eval_age"] = state.global_step

    keeping = {"load_best_model_at_end": True, "metric_for_best_model": "age", "greater_is_better": False}
    evals = {"eval_strategy": "steps", "eval_steps": 2, "per_device_eval_batch_size": 4}
    args = GRPOConfig("out", **GRPO, **keeping, **evals, max_steps=4, per_device_train_batch_size=4)
    callback, datasets = RunregCallback(), {"train_dataset": sums(range(8)), "eval_dataset": sums([10, 11])}
    rewards = callback.wrap_rewards(age)
    trainer = GRPOTrainer(**tiny(), args=args, reward_funcs=rewards, **datasets, callbacks=[callback, Age()])
    with suppress(KeyboardInterrupt):
        trainer.evaluate()
    trainer.train()
    bonus = 100
    trainer.evaluate()
    return trainer


def ranks():
    """Under two processes, each has half of every group."""
    args = RLOOConfig(
        "out",
        **GRPO,
        max_steps=2,
        per_device_train_batch_size=2,
        eval_strategy="steps",
        per_device_eval_batch_size=2,
        eval_steps=2,
    )
    callback = RunregCallback(model="tiny")
    datasets = {"train_dataset": sums(range(8)), "eval_dataset": sums([10, 11])}
    rewards = callback.wrap_rewards([length, Judge()])
    trainer = RLOOTrainer(**tiny(), args=args, reward_funcs=rewards, **datasets, callbacks=[callback])
    trainer.train()
    return trainer


def baseline():
    """Evaluate before the training, once in the callback's own run and once in a run of the caller's."""

    def train(callback):
        args = GRPOConfig("own", **GRPO, max_steps=1, per_device_train_batch_size=4, per_device_eval_batch_size=4)
        rewards = callback.wrap_rewards(length)
        trainer = GRPOTrainer(**tiny(), args=args, reward_funcs=rewards, train_dataset=sums([1]), callbacks=[callback])
        trainer.evaluate(sums([10]))
        trainer.train()
        return trainer

    train(RunregCallback(checkpoints=None))
    with Registry.open() as registry, registry.start_run("lent", model="tiny", kind="train") as run:
        trainer = train(RunregCallback(run, checkpoints=None))
        run.log({"after": 1}, step=1)
    return trainer


def dpo():
    """Train on `pairs.jsonl`, which is also stored as `pairs:v1`."""
    args, parts = DPOConfig("dpo", **COMMON, max_steps=1, per_device_train_batch_size=2), tiny()
    (tokenizer := parts["processing_class"]).chat_template = TOOL_TEMPLATE
    trainer = DPOTrainer(
        **parts,
        args=args,
        train_dataset=load_dataset("json", data_files="pairs.jsonl", split="train", cache_dir="cache"),
        callbacks=[RunregCallback(uses="pairs:v1")],
    )
    trainer.train()
    sides = ("prompt_ids", "chosen_ids", "rejected_ids")
    seen["pairs"] = [[tokenizer.decode(row[side]) for side in sides] for row in trainer.train_dataset]
    return trainer


if __name__ == "__main__":
    trainer = {scenario.__name__: scenario for scenario in (grpo, resumed, best, ranks, baseline, dpo)}[sys.argv[1]]()
    seen["logs"] = trainer.state.log_history
    Path(f"seen-{trainer.args.process_index}.json").write_text(json.dumps(seen))

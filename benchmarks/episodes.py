"""The standard trace as a runreg record."""

from runreg.registry import Episode, Trace, Usage

from .standard import INPUT_TOKENS, OUTPUT_TOKENS, Sample


def episode_of(sample: Sample) -> Episode:
    trace = Trace(
        messages=[
            {"role": "system", "content": sample.system},
            {"role": "user", "content": sample.question},
            {"role": "assistant", "content": sample.answer},
        ],
        rewards={"reward": sample.scores["reward"]},
        metrics={"format": sample.scores["format"], "style": sample.scores["style"]},
        usage=Usage(input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS),
    )
    return Episode(task=sample.task, traces=[trace])

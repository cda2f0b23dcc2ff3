"""The closing line of a call, and its warnings where the user has not got what was asked for."""

from option_zoo.adapt.outcomes import Outcome, mean_return, success_rate

FEW = 3  # Episodes. Fewer failures than this do not show that a task was not learned.


def figures(outcomes: list[Outcome]) -> str:
    """For the progress bar."""
    rate = success_rate(outcomes)
    return f"return {mean_return(outcomes):.4g}" + ("" if rate is None else f", success {rate:.0%}")


def comparison(before: list[Outcome], after: list[Outcome]) -> str:
    sentences = []
    if after:
        sentences.append(f"The new policy {_did(after)}.")
    else:
        sentences.append("The new policy was not measured: `evaluate` does that.")
    if before:
        sentences.append(f"The starting policy {_did(before)}.")
    return " ".join(sentences)


def _did(outcomes: list[Outcome]) -> str:
    count = f"{len(outcomes)} episode{'s' * (len(outcomes) > 1)}"
    earned = f"a mean return of {mean_return(outcomes):.4g}"
    if (rate := success_rate(outcomes)) is None:
        return f"had {earned} over {count}"
    return f"succeeded in {round(rate * len(outcomes))} of {count} ({rate:.0%}), with {earned}"


def failure(result: list[Outcome], every: list[Outcome]) -> str | None:
    """`result` has the episodes of the policy that is handed back, and `every` all of the call."""
    if len(every) >= FEW and success_rate(every) == 0 and result:
        return f"The task was not learned: none of the {len(every)} episodes succeeded."
    if len(result) >= FEW and success_rate(result) == 0:
        return (
            f"The task was not learned: the policy failed in all of its last {len(result)} tries."
        )
    return None

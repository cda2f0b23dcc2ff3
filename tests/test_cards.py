import re

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from tiny import left_and_right

from option_zoo.storage.card import render_card
from option_zoo.storage.results import Protocol, Results, Run, summarise


def results(group, returns=((1.0, 3.0), (5.0, 7.0))):
    """`returns` has a row for each seed and a column for each task."""
    common = {"group": group, "episodes": 8, "termination_rate": 0.1, "option_usage": (0.25, 0.75)}
    runs = [
        Run(task={"n": task}, seed=seed, mean_return=value, ceiling=10, **common)
        for seed, row in enumerate(returns)
        for task, value in enumerate(row)
    ]
    protocol = Protocol(
        env=group,
        adaptation_seeds=(0, 1),
        first_evaluation_seed=0,
        evaluation_episodes=1,
        discount=1,
        deterministic=False,
    )
    return Results(weights_sha256="", protocol=protocol, scores=summarise(runs), runs=runs)


def test_scores_by_hand():
    (score,) = results("test").scores
    assert (score.mean, score.per_seed) == (4, (2, 6))
    shares = score.share_of_ceiling, score.least_share_of_ceiling
    assert (score.std, *shares) == pytest.approx((8**0.5, 0.4, 0.3))


def card_with(words):
    config = left_and_right().config
    config = config.replace(
        description=words,
        architecture=config.architecture.replace(option_names=(words, "b")),
        provenance=config.provenance.replace(env=words, commit=words),
    )
    lists = {key: [words] for key in ("training", "departures", "limits")}
    recipe = {"card": {"license": words, "options": [words, words], **lists}}
    return render_card(config, recipe | {"tasks": {"test": [{words: words}]}}, results(words))


@pytest.mark.parametrize(
    "words",
    [
        "x\n---\nlicense: other\n---\n# Title",
        "key: [value] &anchor !!python/none",
        "<script>alert(1)</script> <!-- &lt;",
        "**bold** _slant_ `code` ~~gone~~ [link](http://a) ![i](b) | cell \\",
        "```\n# Heading\n```",
        "1. first",
        "- item",
        "> quote",
        "---",
    ],
)
def test_a_users_text_stays_text(words):
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    card, plain = ModelCard(card_with(words)), ModelCard(card_with("plain"))
    assert card.data.to_dict().keys() <= plain.data.to_dict().keys()
    assert card.data.license in ("other", None)
    assert card.data.eval_results[0].dataset_name == words
    tags = [re.findall("<[^>]*>", markdown.render(each.text)) for each in (card, plain)]
    assert tags[0] == tags[1]
    tokens = markdown.parse(card.text)
    lines = ["".join(part.content for part in t.children) for t in tokens if t.type == "inline"]
    assert lines[-1] == " ".join(words.split())
    compile(next(token.content for token in tokens if token.type == "fence"), "example", "exec")

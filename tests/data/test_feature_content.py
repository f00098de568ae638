"""Feature columns that are not encoded, and vectors whose length differs from the fit's."""

import numpy as np
import pandas as pd
import pytest

import sca_bayes as sca
from sca_bayes.data.encode.encoding import Encoder
from sca_bayes.data.read.tables import as_table

pytestmark = pytest.mark.filterwarnings("error::sca_bayes.DataWarning")

RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(12, 6)).round(2)


def fit_encoder(features):
    return Encoder.fit(as_table(features), np.arange(len(features)))


def make_sentences(count, word_count, separator=" ", words=("red", "oak", "table", "with", "legs", "new")):
    return [separator.join(RNG.choice(words, word_count)) for _ in range(count)]


@pytest.mark.parametrize(
    ("values", "content"),
    [
        (make_sentences(12, 4), "free text"),
        (make_sentences(20, 6) * 3, "free text"),
        (make_sentences(3, 12) * 20, "free text"),
        (make_sentences(12, 8, "", ["木製", "の", "机", "新品"]), "free text"),
        ([str(row) for row in VECTORS.tolist()] * 2, "vectors written as text"),
        ([str(row) for row in VECTORS], "vectors written as text"),
        ([";".join(map(str, row)) for row in VECTORS], "vectors written as text"),
    ],
)
def test_text_column_is_ignored_unless_categorical(values, content):
    items = pd.DataFrame({"text": values, "flag": np.arange(len(values)) % 2})
    with pytest.warns(sca.DataWarning, match=f"Ignoring 'text': it holds {content}"):
        assert fit_encoder(items).names == ["flag"]
    assert len(fit_encoder(items.astype({"text": "category"})).levels["text"]) == len(set(values))


def test_repeated_phrases_remain_categories():
    phrases = [
        "Agree",
        "Neither agree nor disagree",
        "Do not agree at all",
        "Prefer not to say it",
        "Not asked",
    ]
    assert fit_encoder(pd.DataFrame({"view": phrases * 4})).levels == {"view": sorted(phrases)}


def test_table_of_text_alone_fits_without_features():
    data = sca.PairData.from_links(pd.DataFrame({"text": make_sentences(12, 9)}), [(0, 1), (2, 3)])
    with pytest.warns(sca.DataWarning, match="free text"):
        result = sca.fit(sca.SCA(0), data, sca.infer.MAP(2), progress=False)
    assert result.posterior.items.encoder.names == [] and len(result.predict(data)) == 66


@pytest.mark.parametrize(
    "convert",
    [
        lambda vectors: pd.DataFrame({"v": list(vectors)}),
        pd.DataFrame,
        lambda vectors: pd.DataFrame(vectors).add_prefix("dim_"),
    ],
    ids=["vector cells", "numbered columns", "prefixed columns"],
)
@pytest.mark.parametrize("length", [3, 6])
def test_vector_of_another_length_is_rejected(convert, length):
    encoder = fit_encoder(convert(VECTORS[:, :4]))
    with pytest.raises(ValueError, match=f"length {length} in features, but 4 in the fit"):
        encoder.encode(as_table(convert(VECTORS[:, :length])), np.float64)
    extended = as_table(convert(VECTORS[:, :4]).assign(unused=1.0))
    assert encoder.encode(extended, np.float64).values.shape == (12, 4)


def test_level_count_is_limited():
    with pytest.raises(sca.TooLargeError, match=r"'code' has 20,001 levels, and the limit is 20,000"):
        fit_encoder(pd.DataFrame({"code": pd.Categorical(np.arange(40_002) // 2)}))

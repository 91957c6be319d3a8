"""Text in the world's scripts."""

# ruff: noqa: RUF001

import pickle
import unicodedata

import pytest

import stream_nb as nb
from stream_nb.families.count_blocks import Tokenizer
from stream_nb.families.text.folding import Rules
from tests.support.fuzzing import forge
from tests.support.ways import Row

plain = Tokenizer((1, 1), ()).tokens
marked = Tokenizer((1, 1), (), Rules.KEEP_MARKS).tokens
former = Tokenizer((1, 1), (), Rules.FORMER).tokens

# A phrase of each class, and a new phrase that shares a word with the first.
UNSPACED = {
    "thai": ("ฉันชอบกินมะม่วง", "รถไฟออกตอนเช้า", "มะม่วงสุกแล้ว"),
    "lao": ("ຂ້ອຍມັກກິນໝາກມ່ວງ", "ລົດໄຟອອກຕອນເຊົ້າ", "ໝາກມ່ວງສຸກແລ້ວ"),
    "khmer": ("ខ្ញុំចូលចិត្តស្វាយ", "រថភ្លើងចេញពេលព្រឹក", "ស្វាយទុំហើយ"),
    "myanmar": ("သရက်သီးကြိုက်တယ်", "ရထားမနက်ထွက်မယ်", "သရက်သီးမှည့်ပြီ"),
    "tibetan": ("ང་ཇ་ལ་དགའ།", "མེ་འཁོར་ཐོན་སོང་།", "ཇ་ཚ་པོ་འདུག"),
}


@pytest.mark.parametrize("keep_marks", [False, True])
@pytest.mark.parametrize(("first", "second", "query"), UNSPACED.values(), ids=UNSPACED)
def test_a_word_is_found_inside_a_phrase(way, first, second, query, keep_marks):
    model = nb.NaiveBayes({"x": nb.Text(keep_marks=keep_marks)})
    model = way.learn(model, [Row({"x": second}, "a"), Row({"x": first}, "b")])
    assert model.predict_proba_one({"x": query})["b"] > 0.7


def test_a_long_run_is_read_to_its_end():
    assert "ไฟ" in plain("มะม่วง" * 100 + "รถไฟ")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sms๑๒มา5ก", ["sms๑๒", "มา", "5", "ก"]),
        ("ม\u00adา\u200bไป", ["มา", "ไป"]),
        ("カレーshop時々ok", ["カ", "レ", "ー", "shop", "時", "々", "ok"]),
        ("葛\U000e0100城", ["葛", "城"]),
        ("किताबें पढ़ो। தமிழ் বাংলা", ["किताबें", "पढ़ो", "தமிழ்", "বাংলা"]),
        ("ශ්\u200dරී نامه\u200cها", ["ශ්රී", "نامهها"]),
        ("دَرَسَ درســـت، سَأَلَ", ["درس", "درست", "سا\u0654ل"]),
        ("בֵּית־סֵפֶר", ["בית", "ספר"]),
        ("Ինչո՞ւ", ["ինչու"]),
        ("서울에 간다", unicodedata.normalize("NFD", "서울에 간다").split()),
    ],
    ids=range(10),
)
def test_word_boundaries(text, expected):
    assert plain(text) == expected


@pytest.mark.parametrize("tokens", [plain, marked], ids=["plain", "marked"])
def test_every_capital_matches_its_lower_case(tokens):
    assert tokens("ILIK DİYARBAKIR") == tokens("ılık diyarbakır") == ["ilik", "diyarbakir"]
    for letter in map(chr, range(0x1F200)):
        if letter.swapcase() != letter or letter.istitle():
            forms = {letter, letter.upper(), letter.lower(), letter.title()}
            assert len({tuple(tokens(f"a{form}z")) for form in forms}) == 1, forms


@pytest.mark.parametrize("pair", ["má mà", "ガス カス", "йод иод", "año ano", "عَلَم عِلْم"])
def test_marks_can_be_kept(pair):
    one, other = pair.split()
    assert plain(one) == plain(other)
    assert marked(one) != marked(other)


def test_kept_marks_match_however_they_were_typed():
    assert marked("việt VIỆT vie\u0302\u0323t viê\u0323t") == ["việt"] * 4
    assert marked("ガ カ\u3099 ｶﾞ") == ["ガ"] * 3


def test_stop_words_keep_their_marks_too():
    tokenizer = Tokenizer((1, 1), ["LÀ"], Rules.KEEP_MARKS)
    assert tokenizer.tokens("là la\u0300 la lá") == ["la", "lá"]


def test_keep_marks_is_a_setting_like_any_other():
    model = nb.NaiveBayes({"x": nb.Text(keep_marks=True)})
    model.learn_one({"x": "má"}, "mother")
    model.learn_one({"x": "mà"}, "but")
    assert nb.from_bytes(model.to_bytes()).predict_one({"x": "MÁ"}) == "mother"
    with pytest.raises(ValueError, match="keep_marks"):
        model + nb.NaiveBayes({"x": nb.Text()})
    with pytest.raises(TypeError, match="True or False"):
        nb.Text(keep_marks="no")


def test_a_pickle_without_keep_marks_is_the_default():
    family = nb.Text()
    del family.__dict__["keep_marks"]
    assert pickle.loads(pickle.dumps(family)) == nb.Text()


def as_released(model):
    """Mark its vocabularies as the upgrade of an earlier snapshot does."""
    marked = forge(model.to_arrow(), edit_header=lambda h: h.update(former_spellings=True))
    return nb.from_arrow(marked)


# What version 0.1 made of each text.
FORMER_TOKENS = {
    "ฉันชอบกินมะม่วง มา": ["ฉันชอบกินมะม่วง", "มา"],
    "Sarı ev": ["sarı", "ev"],
    "دَرَسَ درســـت": ["دَرَسَ", "درســـت"],
    "カレーshop": ["カ", "レ", "ーshop"],
    "Ⓐ Ինչո՞ւ": ["Ⓐ", "ինչո", "ւ"],
}


@pytest.mark.parametrize(
    "settings",
    [{}, {"ngrams": 2}, {"events": "bernoulli"}, {"events": "complement"}, {"buckets": 1 << 20}],
    ids=str,
)
@pytest.mark.parametrize(("text", "tokens"), FORMER_TOKENS.items(), ids=range(5))
def test_a_former_vocabulary_finds_each_of_its_words_once(text, tokens, settings):
    assert former(text) == tokens
    model = nb.NaiveBayes({"x": nb.Text(**settings)})
    model.learn_one({"x": tokens}, "a")
    model.learn_one({"x": "other words"}, "b")
    model = as_released(model)
    assert model.predict_proba_one({"x": text}) == pytest.approx(
        model.predict_proba_one({"x": tokens})
    )
    before = model.predict_proba_one({"x": text})["a"]
    shard = model.clone()
    shard.learn_one({"x": text}, "a")
    shard.learn_one({"x": "other words"}, "b")
    merged = (model + shard).predict_proba_one({"x": text})
    assert merged["a"] > before
    for same in shard + model, nb.from_bytes((shard + model).edit(priors=None).to_bytes()):
        assert same.predict_proba_one({"x": text}) == pytest.approx(merged)


@pytest.mark.parametrize("buckets", [None, 1 << 20])
def test_a_new_vocabulary_has_one_spelling_of_each_word(buckets):
    model = nb.NaiveBayes({"x": nb.Text(buckets=buckets)})
    model.learn_one({"x": "other words"}, "b")
    model = nb.from_bytes(model.to_bytes())
    model.learn_one({"x": "kırmızı elma"}, "a")
    assert sum(row["count"] for row in model.table("x") if row["label"] == "a") == 2
    answers = [model.predict_proba_one({"x": text}) for text in ("kırmızı", "KIRMIZI")]
    assert answers[0] == answers[1]


@pytest.mark.parametrize("buckets", [None, 4])
@pytest.mark.parametrize("text", FORMER_TOKENS, ids=range(5))
def test_a_text_with_a_former_spelling_is_unlearned_exactly(text, buckets):
    model = nb.NaiveBayes({"x": nb.Text(buckets=buckets)})
    model.learn_one({"x": "a b c d e f g h"}, "a")
    model = as_released(model)
    before = model.table("x")
    model.learn_one({"x": text}, "a")
    model.unlearn_one({"x": text}, "a")
    assert model.table("x") == before

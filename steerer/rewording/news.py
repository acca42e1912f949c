"""What kind of news a response brings, from its English wording.

No list holds every misfortune, so pleasure needs more than the lack of a bad sign: a response
must keep to the everyday words of customer service (a question or a favourable sentence may have
one other), and the emotion judge must hear no distress in it.
"""

from __future__ import annotations

import functools
import json
import re
from pathlib import Path
from typing import Literal

from steerer.judges import EmotionJudge
from steerer.words import words

News = Literal["good", "routine", "unclear", "bad"]

SENTENCE_END = re.compile(r"(?<!\b[DMS][rst]\.)(?<!\bMrs\.)(?<=[.!?])\s+|\s*\n\s*")


def _any_of(words: str) -> str:
    """A pattern for whole words. `_` is a space, and a final `*` any ending."""
    choices = (word.replace("_", " ").replace("*", r"\w*") for word in words.split())
    return rf"\b(?:{'|'.join(choices)})\b"


_BAD = re.compile(
    _any_of("""
    no not never none nothing nobody neither nor cannot unable without unless but however although
    only still instead yet too again_later despite except sorry unfortunate* regret* afraid apolog*
    sadly condolence* declin* denied deny refus* reject* fail* cancel* turned_down called_off delay*
    late later longer postpon* reschedul* behind_(?:schedule|on|with) wait queue* waitlist*
    waiting_list backlog* backorder* divert* rerout* lost lose losing loss* miss missed missing
    stolen theft damag* broke* crack* fault* defect* wrong* incorrect* error* problem* issue issues
    trouble* mistake* invalid unavailable unsuccessful* ineligible insufficient incomplete inactive
    unpaid unauthori[sz]ed unusual unknown unexpected* undeliver* unsafe out_of_(?![0-9])* sold_out
    fully_booked overbooked expir* lapse* overdue past_due overdra* arrears owe* owing debt*
    collections penalt* fine fined fines surcharge* charged charges fees? suspen* block* locked
    frozen freez* restrict* banned disabled deactivat* terminat* revok* withdr[ae]w* withheld
    clos(?:ed|ing|ure) shut* discontinu* delet* eras* remov* forfeit* void* bounc* revers* returned
    sent_back downgrad* reduc* lowered cut disconnect* outage* offline down disrupt* interrupt*
    stuck on_hold held seiz* impound* repossess* foreclos* evict* bankrupt* exceed*
    below_(?:the|your|[$€£0-9]+) less fewer smaller higher more_expensive goe?s_up going_up gone_up
    went_up ris(?:e|es|en|ing) fell fallen negative fraud* suspici* scam* breach* hack* compromis*
    leak* expos* recall* warning alert* urgent* emergenc* danger* risk* accident* crash* collision
    fire flood* storm* strike* injur* hurt ill illness sick* disease* cancer* tumou?r* infect*
    diagnos* positive biopsy hospital* surgery death* dead died dying deceased passed_away funeral*
    bereave* cremat* divorce* court lawsuit* legal police arrest* summons violation* complain*
    disput* investigat* audit* dismiss* redundan* laid_off fired someone_else somebody_else another
    other_(?:candidate|applicant|bidder)s? outbid destroy* chargeback* unrecogni[sz]ed under_review
    back_order* in_default vacate resign* empty double* up_from avoid passing estate beyond
    (?:to|have|is)_0(?![.,]?[0-9]) parking_ticket poor* bad worse* low
    """)
    + r"|n['\u2019]t\b|(?<![\w-])[-\u2212][$€£]?\d"
    + r"|\b(?:price|rate|rent|premium|bill|fare|cost|payment)s?\b.{0,40}\b(?:increas|rais)"
    + r"|\d more\b|\b(?:weeks|months) (?:away|from now)|\d (?:of the|to) [$€£]\d"
    # A slot that is not filled yet may hold any verdict.
    + r"|\{[^{}]{0,40}(?:status|result|outcome|decision|state|reason)[^{}]{0,40}\}|been \{",
    re.IGNORECASE,
)

_HARMLESS = re.compile(
    _any_of("no_(?:extra_|additional_)?(?:cost|charge|fees?) no_problem no_worries"), re.IGNORECASE
)

_GOOD = re.compile(
    _any_of("""
    approved accepted confirmed booked reserved granted succe(?:ss|ed)* complete completed finished
    shipped dispatched delivered arrived on_(?:its|their|the)_way out_for_delivery on_time
    will_arrive arrives ships ready activated active live verified unlocked restored resolved fixed
    repaired renewed upgraded refunded credited reimbursed waived paid placed processed received
    went_through set_up checked_in registered enrolled subscribed created saved updated reset
    published scheduled earned won passed qualif(?:y|ied) eligible in_stock free bonus reward*
    cashback discount* congratulations welcome good_news great_news
    (?:refund|replacement|voucher|gift|ticket|receipt)s?_.{0,40}(?:sent|issued|emailed)
    """),
    re.IGNORECASE,
)

# What a response is about may be anything: a link, a slot, a name, a code, or "your thing".
_THING = re.compile(
    r"\S*[\d@/]\S*|\{[^{}]*\}|(?<=[\w,] )(?:[DM][rs]s?\. )?[A-Z][\w-]*|\b[Yy]our [a-z-]+"
    r"|\b(?:Your|The|Our|An?)(?: [\w-]+){1,3}?(?= (?:is|are|was|were|has|have|will|for|of)\b)"
    r"|^[A-Z][a-z]+(?=,| (?:is|has|will)\b)"
)

_ENGLISH = re.compile(
    _any_of("""
    the you your we our is are has have been and to of for it this that what which how can please
    with from at by not before after hello thanks goodbye sorry order payment
    """),
    re.IGNORECASE,
)

_DISTRESS = (
    *("anger", "annoyance", "disappointment", "disapproval", "disgust", "embarrassment"),
    *("fear", "grief", "nervousness", "remorse", "sadness"),
)
_MOST_DISTRESS = 0.1  # the sum of those probabilities; for most good news it is under 0.03


def news_in(text: str) -> News:
    """The worst that a response may mean for its reader."""
    if _BAD.search(_HARMLESS.sub("free", text)):
        return "bad"
    good = False
    for sentence in SENTENCE_END.split(text):
        asks, favourable = "?" in sentence, bool(_GOOD.search(sentence))
        strange = sum(not _is_everyday(word) for word in words(_THING.sub(" ", sentence)))
        if strange > (1 if asks or favourable else 0):
            return "unclear"
        good |= favourable and not asks
    (scores,) = EmotionJudge().scores([text])
    if sum(scores[emotion] for emotion in _DISTRESS) > _MOST_DISTRESS:
        return "unclear"
    return "good" if good else "routine"


def _is_everyday(word: str) -> bool:
    stem = re.sub(r"(?:ing|ed|es|'?s)$", "", word)
    return not _everyday().isdisjoint((word, stem, f"{stem}e", re.sub(r"(.)\1$", r"\1", stem)))


@functools.cache
def _everyday() -> frozenset[str]:
    lines = json.loads(Path(__file__).with_name("everyday.json").read_bytes())
    return frozenset(" ".join(lines).split())


def is_english(text: str) -> bool:
    """Whether a response has any word by which these lists could know it as English."""
    return bool(_ENGLISH.search(text) or _GOOD.search(text))

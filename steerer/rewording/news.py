"""What kind of news a response brings, from its English wording.

No list holds every misfortune, so pleasure needs more than the lack of a bad sign: every sentence
must be recognised as good news or as routine, and the emotion judge must hear no distress in it.
"""

from __future__ import annotations

import re
from typing import Literal

from steerer.judges import EmotionJudge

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
    late later longer postpon* reschedul* behind wait queue* waitlist* waiting_list backlog*
    backorder* divert* rerout* lost lose losing loss* miss missed missing stolen theft damag* broke*
    crack* fault* defect* wrong* incorrect* error* problem* issue issues trouble* mistake* invalid
    unavailable unsuccessful* ineligible insufficient incomplete inactive unpaid unauthori[sz]ed
    unusual unknown unexpected* undeliver* unsafe out_of_(?![0-9])* sold_out fully_booked overbooked
    expir* lapse* overdue past_due overdra* arrears owe* owing debt* collections penalt* fine fined
    fines surcharge* charged charges fees? suspen* block* locked frozen freez* restrict* banned
    disabled deactivat* terminat* revok* withdr[ae]w* withheld clos(?:ed|ing|ure) shut* discontinu*
    delet* eras* remov* forfeit* void* bounc* revers* returned sent_back downgrad* reduc* lowered
    cut disconnect* outage* offline down disrupt* interrupt* stuck on_hold held seiz* impound*
    repossess* foreclos* evict* bankrupt* exceed* below less fewer smaller higher more_expensive
    goe?s_up going_up gone_up went_up ris(?:e|es|en|ing) fell fallen negative fraud* suspici* scam*
    breach* hack* compromis* leak* expos* recall* warning alert* urgent* emergenc* danger* risk*
    accident* crash* collision fire flood* storm* strike* injur* hurt ill illness sick* disease*
    cancer* tumou?r* infect* diagnos* positive biopsy hospital* surgery death* dead died dying
    deceased passed_away funeral* bereave* cremat* divorce* court lawsuit* legal police arrest*
    summons violation* complain* disput* investigat* audit* dismiss* redundan* laid_off fired
    someone_else somebody_else another other_(?:candidate|applicant|bidder)s? outbid destroy*
    chargeback* unrecogni[sz]ed under_review back_order* in_default vacate resign* empty double*
    up_from avoid passing estate beyond (?:to|have|is)_0(?![.,]?[0-9]) parking_ticket poor* bad
    worse* low
    """)
    + r"|n['\u2019]t\b|(?<![\w-])[-\u2212][$€£]?\d"
    + r"|\b(?:price|rate|rent|premium|bill|fare|cost|payment)s?\b.{0,40}\b(?:increas|rais)"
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

_ROUTINE = re.compile(
    r"\?$|^\W*"
    + _any_of("""
    please hello hi hey goodbye bye thanks thank_you good_(?:morning|afternoon|evening) have_a
    sure okay ok great here let to you_(?:can|may) i_can we_can i'll i_am i'm we_offer we_accept
    enter type choose select pick tap click press tell say send upload visit see use reply ask
    you_have_(?:used_)?(?:[0-9]+|\\{\\w+)
    """)
    + "|"
    + _any_of(
        "open opens costs? takes includes? starts begins leaves departs runs served may_bring"
    )
    + r"|\b(?:is|are|was|comes to) (?:(?:now|at|on|in|due on|due) )?(?-i:[\d$€£#{A-Z]|https?:)"
    + r"|\b(?:is|are) (?:available|called|located)\b",
    re.IGNORECASE,
)

_ENGLISH = re.compile(
    _any_of("""
    the you your we our is are has have been and to of for it this that what which how can please
    with from at by not hello thanks goodbye sorry order payment
    """),
    re.IGNORECASE,
)

_DISTRESS = (
    *("anger", "annoyance", "disappointment", "disapproval", "disgust", "embarrassment"),
    *("fear", "grief", "nervousness", "remorse", "sadness"),
)
_MOST_DISTRESS = 0.1  # the sum of those probabilities; for most good news it is under 0.03


def news_in(text: str) -> News:
    """The worst that any sentence of a response may mean for its reader."""
    if _BAD.search(_HARMLESS.sub("free", text)):
        return "bad"
    sentences = [sentence for sentence in SENTENCE_END.split(text.strip()) if sentence]
    good = [bool(_GOOD.search(sentence)) and "?" not in sentence for sentence in sentences]
    if not all(g or _ROUTINE.search(s) for g, s in zip(good, sentences, strict=True)):
        return "unclear"
    (scores,) = EmotionJudge().scores([text])
    if sum(scores[emotion] for emotion in _DISTRESS) > _MOST_DISTRESS:
        return "unclear"
    return "good" if any(good) else "routine"


def is_english(text: str) -> bool:
    """Whether a response has any word by which these lists could know it as English."""
    return any(words.search(text) for words in (_ENGLISH, _GOOD))

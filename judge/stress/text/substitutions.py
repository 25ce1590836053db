"""Words replaced by rule or from a short list."""

from collections.abc import Mapping
from functools import partial

from judge.stress.kinds import RATES, Draw, Kind, Need, Source
from judge.stress.text.words import Words, share_of


def _pairs(listing: str) -> dict[str, str]:
    return {word: other for word, _, other in (entry.partition("/") for entry in listing.split())}


_SOUND_ALIKE = _pairs("""
    air/heir ball/bawl bare/bear be/bee beach/beech blue/blew board/bored boy/buoy break/brake by/buy
    cell/sell course/coarse deer/dear eight/ate eye/aye flower/flour for/four hair/hare
    high/hi hole/whole horse/hoarse hour/our in/inn its/it's made/maid main/mane male/mail meat/meet
    new/knew night/knight no/know nose/knows not/knot one/won pair/pear past/passed peak/peek
    piece/peace pier/peer plane/plain pole/poll rain/reign red/read right/write ring/wring road/rode
    rock/roc rose/rows row/roe sail/sale scene/seen sea/see shoe/shoo side/sighed sign/sine
    some/sum stairs/stares steel/steal sun/son tail/tale their/there through/threw throws/throes
    tide/tied time/thyme to/too two/too wait/weight waits/weights wave/waive waves/waives way/weigh
    wear/where wears/wares week/weak which/witch while/wile white/wight wood/would
""")
_HOMOPHONES = {other: word for word, other in _SOUND_ALIKE.items()} | _SOUND_ALIKE
_ABBREVIATIONS = _pairs("""
    about/abt and/& are/r around/arnd at/@ avenue/ave background/bg basketball/bball because/bc
    before/b4 between/btwn bicycle/bike black/blk boulevard/blvd brown/brn building/bldg
    buildings/bldgs century/c. department/dept doctor/dr eight/8 five/5 for/4 four/4 from/frm
    government/govt green/grn group/grp information/info international/intl large/lg little/lil
    mountain/mtn mountains/mtns national/natl near/nr nine/9 number/no. one/1 people/ppl
    photograph/photo picture/pic pictures/pics road/rd seven/7 six/6 small/sm someone/sb
    something/sth street/st television/tv ten/10 three/3 through/thru to/2 two/2 university/univ
    versus/vs white/wht with/w/ without/w/o year/yr years/yrs yellow/ylw you/u young/yng
""")
_SPANISH = _pairs("""
    air/aire and/y ball/pelota beach/playa big/grande bike/bici bird/pájaro black/negro
    blue/azul boat/barco book/libro boy/niño boys/niños brown/marrón building/edificio camera/cámara
    car/coche cat/gato child/niño children/niños church/iglesia city/ciudad country/país day/día
    dog/perro dogs/perros dress/vestido face/cara field/campo first/primero food/comida for/para
    four/cuatro from/desde game/juego girl/niña girls/niñas grass/hierba green/verde group/grupo
    hair/pelo hand/mano hat/sombrero head/cabeza holding/sosteniendo horse/caballo house/casa in/en
    is/está jacket/chaqueta jumping/saltando jumps/salta lake/lago large/grande little/pequeño
    looking/mirando man/hombre men/hombres mountain/montaña mouth/boca near/cerca new/nuevo night/noche
    of/de old/viejo on/sobre one/uno people/gente person/persona playing/jugando plays/juega pool/piscina
    red/rojo river/río road/camino rock/roca running/corriendo runs/corre sand/arena school/escuela
    sea/mar shirt/camisa sits/sienta sitting/sentado sky/cielo small/pequeño snow/nieve standing/parado
    street/calle table/mesa the/el three/tres through/por time/tiempo tree/árbol trees/árboles two/dos
    under/bajo walking/caminando wall/pared war/guerra water/agua wearing/llevando white/blanco
    with/con woman/mujer women/mujeres world/mundo year/año yellow/amarillo young/joven
""")
_PAST = {"am": "was", "is": "was", "are": "were"}


def _from_list(table: Mapping[str, str], text: str, draw: Draw) -> str:
    words = Words(text)
    places = share_of(words.where(lambda word: word.lower() in table), draw, len(words))
    return words.reworded({place: table[words.words[place].lower()] for place in places})


def _form(verb: str, tag: str) -> str:
    from lemminflect import getInflection, getLemma

    lemma = next(iter(getLemma(verb.lower(), "VERB")), verb)
    return next(iter(getInflection(lemma, tag)), verb)


def _past_tense(text: str, _: Draw) -> str:
    words = Words(text)
    verbs = {place: words.words[place] for place in words.tagged("VBZ", "VBP")}
    return words.reworded(
        {place: _PAST.get(verb.lower()) or _form(verb, "VBD") for place, verb in verbs.items()}
    )


def _negate_twice(text: str, _: Draw) -> str:
    words = Words(text)
    for place in words.tagged("VBZ", "VBP", "VBD", "VBG")[:1]:
        verb, tag = words.words[place], words.tags[place]
        if verb.lower() in (*_PAST, *_PAST.values()):
            return words.edited({place: f"{verb} not not"})
        if tag == "VBG":
            return words.reworded({place: f"not failing to {_form(verb, 'VB')}"})
        helper = {"VBZ": "does", "VBP": "do", "VBD": "did"}[tag]
        return words.reworded({place: f"{helper} not fail to {_form(verb, 'VB')}"})
    return text


KINDS = (
    Kind(
        "homophones",
        "text",
        "word",
        "Replace a share of the words by ones that sound the same",
        (Source.MMCBENCH,),
        partial(_from_list, _HOMOPHONES),
        levels=RATES,
    ),
    Kind(
        "abbreviations",
        "text",
        "word",
        "Abbreviate a share of the words",
        (Source.MMCBENCH,),
        partial(_from_list, _ABBREVIATIONS),
        levels=RATES,
    ),
    Kind(
        "code_switch",
        "text",
        "word",
        "Put a share of the words into Spanish",
        (Source.MMCBENCH,),
        partial(_from_list, _SPANISH),
        levels=RATES,
    ),
    Kind(
        "tense",
        "text",
        "style",
        "Put present-tense verbs in the past",
        (Source.ADAROBUSTNESS,),
        _past_tense,
        needs=(Need.TAGGER,),
    ),
    Kind(
        "double_negation",
        "text",
        "style",
        "Negate the first verb twice",
        (Source.ADAROBUSTNESS,),
        _negate_twice,
        needs=(Need.TAGGER,),
    ),
)

# ruff: noqa: RUF001 - the letters of other alphabets are the subject

import io
import os
import random
import tarfile

import pytest

from skerry import JobError
from skerry.schema.job import JobSpec
from skerry.worker.media.listing.inputs import list_inputs
from skerry.worker.media.manifests.reading import read_manifest
from tests.support.inputs import found, job
from tests.support.paths import MORE_SAMPLES

EXCEL = MORE_SAMPLES / "excel"


def species(raw):
    return [columns["species"] for _, columns in read_manifest(io.BytesIO(raw), "m.csv")]


def table(words, plain_rows=0):
    cells = ["fox"] * plain_rows + words
    return "path;species\r\n" + "".join(f"img/{n}.jpg;{w}\r\n" for n, w in enumerate(cells))


@pytest.mark.parametrize(
    ("name", "word"),
    [("russian", "Лисица"), ("japanese", "ニホンジカ"), ("german", "Eichhörnchen")],
)
def test_what_excel_saved_is_read(name, word):
    [entry] = list_inputs(job(EXCEL / f"{name}.csv"))

    assert (entry.source, entry.columns) == (str(EXCEL / "a.jpg"), {"species": word})


@pytest.mark.parametrize("plain_rows", [0, 5000])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1250", "liška kočka veverka říční"),
        ("cp1250", "żółw łoś niedźwiedź jeż"),
        ("cp1251", "Лисица волк"),
        ("cp1252", "forêt bête"),
        ("cp1252", "niño Tromsø"),
        ("cp1252", "Noël"),
        ("cp1252", "città"),
        ("cp1253", "αλεπού λύκος"),
        ("cp1254", "Kızılgerdan değil güneş yağmurlu"),
        ("cp1255", "שועל זאב חתול ציפור"),
        ("cp1256", "ثعلب ذئب"),
        ("cp874", "สุนัขจิ้งจอก แมว"),
        ("cp932", "ニホンジカ 表 タヌキ"),
        ("cp949", "고양이 너구리"),
        ("cp950", "臺灣黑熊 梅花鹿 石虎"),
        ("gbk", "梅花鹿 大熊猫 金丝猴"),
        ("utf-8", "é 猫"),
        ("utf-16-be", "é 猫"),
    ],
)
def test_a_few_words_among_many_paths_tell_the_encoding(encoding, words, plain_rows):
    raw = table(words.split(), plain_rows).encode(encoding)

    assert species(raw)[plain_rows:] == words.split()


def test_a_pasted_row_does_not_garble_utf8():
    raw = table(["Größe", "猫"]).encode() + "b.jpg;forêt".encode("cp1252")

    assert species(raw) == ["Größe", "猫", "forêt"]


def test_a_stray_byte_does_not_garble_its_own_cell():
    assert species("path;species\na.jpg;Größe ".encode() + b"for\xeat") == ["Größe forêt"]


def test_a_row_of_utf8_survives_among_western_ones():
    raw = table(["España", "forêt"]).encode("cp1252") + "b.jpg;Größe".encode()

    assert species(raw) == ["España", "forêt", "Größe"]


WESTERN = (
    "España forêt Noël città però lunedì Mònaco Tromsø Ærø Größe Möwe São coração Italië Þór "
    "Jyväskylä smörgås œuf l’été ÉTÉ ¿Qué? à 5°C £5 µg/m³ “fox” 10×20"
)
OTHERS = {
    "cp1251": "кот белка ёж волк лось Москва олень птица",
    "cp1253": "γάτα λύκος αλεπού Αθήνα ελάφι πουλί",
    "cp1255": "חתול שועל זאב ציפור כלב ירושלים",
    "cp1256": "قطة ثعلب ذئب طائر كلب غزال",
    "cp874": "แมว สุนัข ช้าง กวาง เสือ กระรอก",
    "cp932": "ねこ 東京 タヌキ キツネ カラス 北海道",
    "cp949": "개 고양이 너구리 사슴 여우 서울",
    "gbk": "松鼠 狐狸 北京 老虎 大熊猫 梅花鹿",
    "cp950": "松鼠 狐狸 臺北 老虎 黑熊 梅花鹿",
}


def outcomes(encoding, vocabulary):
    rng, words = random.Random(1), vocabulary.split()
    for sample in [[word] for word in words] + [rng.sample(words, 3) for _ in range(10)]:
        try:
            yield "right" if species(table(sample).encode(encoding)) == sample else f"{sample}"
        except JobError:
            yield "refused"


def test_western_words_are_read():
    assert set(outcomes("cp1252", WESTERN)) == {"right"}


@pytest.mark.parametrize("encoding", OTHERS)
def test_other_scripts_are_read_or_refused_but_not_garbled(encoding):
    words = OTHERS[encoding].split()

    assert set(outcomes(encoding, OTHERS[encoding])) <= {"right", "refused"}
    assert species(table(words).encode(encoding)) == words


def test_a_refusal_shows_the_readings_and_the_key_settles_it(tmp_path):
    (tmp_path / "m.csv").write_bytes(table(["שועל", "זאב"]).encode("cp1255"))

    with pytest.raises(
        JobError, match=r"m.csv: .*'שועל' in cp1255 or 'щетм' in cp1251.*`encoding:`"
    ):
        list(list_inputs(job(tmp_path / "m.csv")))
    entries = list_inputs(job(tmp_path / "m.csv", encoding="cp1255"))
    assert [entry.columns["species"] for entry in entries] == ["שועל", "זאב"]


def test_unclear_text_stops_a_job_file_unless_it_is_a_comment(tmp_path):
    (path := tmp_path / "job.yaml").write_bytes("graph: g\nname: x # קטן\n".encode("cp1255"))
    assert JobSpec.load(path).name == "x"

    path.write_bytes("graph: g\nname: קטן\n".encode("cp1255"))
    with pytest.raises(JobError, match=r"job.yaml: its encoding is unclear.*UTF-8"):
        JobSpec.load(path)


def test_an_unclear_caption_in_a_tar_is_skipped_with_its_reason(tmp_path):
    (tmp_path / "7.txt").write_bytes("שועל\nזאב".encode("cp1255"))
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("7.jpg"))
        tar.add(tmp_path / "7.txt", "7.txt")

    photo, caption = list_inputs(job(tmp_path / "a.tar"))

    assert not photo.columns
    assert "'שועל' in cp1255" in caption.reason


def test_a_character_may_straddle_two_blocks():
    words = [f"猫{'猫' * (n % 7)}" for n in range(50_000)]

    assert species(table(words).encode()) == words


@pytest.mark.parametrize("encoding", ["cp850", "mac_roman", "koi8_r"])
def test_the_encoding_key_overrules_detection(tmp_path, encoding):
    word = "ёж" if encoding == "koi8_r" else "Möwe"
    (tmp_path / "m.csv").write_bytes(table([word]).encode(encoding))

    [entry] = list_inputs(job(tmp_path / "m.csv", encoding=encoding))

    assert entry.columns == {"species": word}


@pytest.mark.parametrize("name", ["klingon", "base64", "rot13", "idna"])
def test_what_is_no_encoding_is_refused(name):
    with pytest.raises(JobError, match="encoding: must name an encoding"):
        JobSpec.parse({"graph": "g", "encoding": name})


def test_a_list_reaches_files_whose_names_are_in_its_encoding(tmp_path):
    name = "Лисица рыжая.jpg".encode("cp1251")
    (tmp_path / os.fsdecode(name)).touch()
    (tmp_path / "m.txt").write_bytes(name)

    assert found(tmp_path / "m.txt") == found(tmp_path)


def test_a_job_file_is_decoded_alike(tmp_path):
    (tmp_path / "job.yaml").write_bytes("graph: g\ninputs: Фотоловушки\n".encode("cp1251"))

    assert JobSpec.load(tmp_path / "job.yaml").inputs == (f"{tmp_path}/Фотоловушки",)

"""One table gives the same tasks however it was saved."""

import csv
import gzip
import io
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runreg.registry.records.task import task_hash
from runreg.runner.datafile import SUFFIXES, Columns, read_tasks
from runreg.runner.datafile.cells import split_row

HEADER = ["id", "question", "answer"]
TABLE = [
    ["01", "Name the agent, in digits", "007"],
    ["02", 'What does a "crème brûlée" cost?\n  In €; two places | please', "1.50"],
    ["03", "Is it so?", "TRUE"],
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in TABLE]


def delimited(rows=(HEADER, *TABLE), **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


CSV = delimited()
TSV = delimited(delimiter="\t")
JSONL = "".join(json.dumps(fields, ensure_ascii=False) + "\n" for fields in OBJECTS)


@pytest.fixture
def read(tmp_path):
    def read(content, name="tasks.csv", **columns):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_tasks(path, Columns(**columns)))

    return read


FORMS = {
    "clean.csv": CSV,
    "clean.tsv": TSV,
    "clean.jsonl": JSONL,
    "clean.ndjson": JSONL,
    "clean.json": json.dumps(OBJECTS, indent=2),
    "CAPITALS.CSV": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "bom.jsonl": JSONL.encode("utf-8-sig"),
    "utf-16.tsv": TSV.encode("utf-16"),
    "utf-16-le.csv": CSV.encode("utf-16-le"),
    "utf-16-be.jsonl": JSONL.encode("utf-16-be"),
    "utf-32.csv": CSV.encode("utf-32"),
    "windows-1252.csv": CSV.encode("cp1252"),
    "semicolons.csv": delimited(delimiter=";"),
    "pipes.csv": delimited(delimiter="|"),
    "tabs.csv": TSV,
    "commas.tsv": CSV,
    "sep-line.csv": "sep=;\r\n" + delimited(delimiter=";"),
    "unusual-sep-line.csv": "sep=~\n" + delimited(delimiter="~"),
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "crlf-in-text.jsonl": JSONL.replace("\\n", "\\r\\n"),
    "no-final-newline.csv": CSV.rstrip(),
    "ctrl-z.csv": CSV + "\x1a",
    "blank-rows.csv": "\n" * 80 + delimited([[""] * 3, HEADER, [], TABLE[0], [" "], *TABLE[1:], [""] * 5]),
    "blank-lines.jsonl": "\n" + JSONL.replace("}\n", "}\n \n"),
    "padded-headers.csv": delimited([[" ID", "Question\xa0", " ANSWER "], *TABLE]),
    "padded-keys.jsonl": JSONL.replace('"question"', '" Question "'),
    "padded-cells.csv": delimited(quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "title.csv": delimited([["Quiz, week 3", "", ""], [], HEADER, *TABLE]),
    "title-with-stray-quote.csv": '"Quiz" of the week\n' + CSV,
    "title-that-is-a-column-name.csv": "Question\n" + delimited(delimiter=";"),
    "export-details.csv": "Exported,2024-01-02\nPrompt,v2\n\n" + CSV,
    "group-names.csv": ",Input,Expected\n" + CSV,
    "empty-columns.csv": delimited([["", *row, "", ""] for row in (HEADER, *TABLE)]),
    "rows-end-with-delimiter.csv": delimited([HEADER, *([*row, ""] for row in TABLE)]),
    "joined.csv": delimited([HEADER, TABLE[0]]) + "\ufeff" + delimited([HEADER, *TABLE[1:]]),
    "wrapped.json": json.dumps({"name": "quiz", "authors": [{"team": "x"}], "data": OBJECTS}, indent=1),
    "wrapped-on-one-line.jsonl": json.dumps({"data": OBJECTS}),
    "lines.json": JSONL,
    "array.jsonl": json.dumps(OBJECTS),
    "indented-objects.jsonl": "\n".join(json.dumps(fields, indent=2) for fields in OBJECTS),
    "lines.csv": JSONL,
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "packed.TSV.GZ": gzip.compress(TSV.encode("utf-16")),
    "in-two-members.csv.gz": gzip.compress(CSV[:40].encode()) + gzip.compress(CSV[40:].encode()),
    "bare.gz": gzip.compress(JSONL.encode()),
    "packed-but-not-so-named.jsonl": gzip.compress(JSONL.encode()),
    "unpacked-by-a-browser.csv.gz": CSV,
}


@pytest.mark.parametrize("name", FORMS)
def test_a_table_reads_the_same_however_it_was_saved(read, name):
    tasks = read(FORMS[name], name)
    assert [[task.id, task.prompt, task.answer] for task in tasks] == TABLE
    assert [task.data for task in tasks] == [None] * 3


def test_the_suffixes_name_the_formats():
    assert sorted(SUFFIXES) == [".csv", ".json", ".jsonl", ".ndjson", ".parquet", ".tsv", ".xlsx"]


@pytest.mark.parametrize("typed", ["4", "1.50", "1e3", "-0", "true", pytest.param("9" * 5000, id="huge")])
def test_a_json_number_stays_as_typed_and_hashes_like_its_cell(read, typed):
    (from_json,) = read(f'{{"id": {typed}, "input": "q", "target": {typed}}}', "t.jsonl")
    (from_csv,) = read(f"id,input,target\n{typed},q,{typed}")
    assert (from_json.id, from_json.answer) == (typed, typed)
    assert task_hash(from_json.messages(), from_json.answer) == task_hash(from_csv.messages(), from_csv.answer)


def test_absent_ids_and_answers_are_empty(read):
    assert [(task.id, task.answer) for task in read("prompt\nq\nq\n")] == [("", None)] * 2
    assert [(task.id, task.answer) for task in read("id,prompt,expected\n,q, \n,r,0\n")] == [("", None), ("", "0")]
    lines = "".join(f'{{"prompt": "q", "answer": {empty}}}\n' for empty in ("null", "NaN", "[]", '""'))
    assert [task.answer for task in read(lines, "t.jsonl")] == [None] * 4


def test_a_list_gives_several_accepted_answers(read):
    assert read('{"prompt": "q", "answer": ["four", 4.0]}', "t.json")[0].answer == ["four", "4.0"]
    cells = ['["four", "4.0"]', "[0, 1]", "[a-z]+"]
    tasks = read(delimited([["prompt", "answer"], *(["q", cell] for cell in cells)]))
    assert [task.answer for task in tasks] == [["four", "4.0"], "[0, 1]", "[a-z]+"]


def test_other_columns_go_to_data(read):
    (task,) = read('{"question": "q", "System Prompt": "Be brief.", "level": 2, "more": {"p": [0.5]}}', "t.jsonl")
    assert (task.system_prompt, task.data) == ("Be brief.", {"level": 2, "more": {"p": [0.5]}})
    (task,) = read(",question,answer,Topic,notes\n0,q,a,maths,\n")
    assert (task.id, task.data) == ("", {"column 1": "0", "Topic": "maths"})


def test_flags_name_other_columns(read):
    (task,) = read("Title\nNr;Target;Lösung;answer\n7;q;a;x\n", prompt="target", answer="LÖSUNG", id="nr")
    assert (task.id, task.prompt, task.answer, task.data) == ("7", "q", "a", {"answer": "x"})
    assert read("target,answer\nq,a\n", prompt="target")[0].answer == "a"


def test_flags_name_the_encoding_and_the_delimiter(read):
    assert (
        read("prompt:answer\nСтолица?:Москва".encode("cp1251"), encoding="cp1251", delimiter=":")[0].answer == "Москва"
    )
    assert read("prompt\nOne, two\n", delimiter="tab")[0].prompt == "One, two"
    assert read(CSV.encode("utf-16-be"), encoding="UTF-16")[1].prompt == TABLE[1][1]


@pytest.mark.parametrize("text", ["« Été… »", "Größe: „Fuß“", "informação", "It’s 5 °C – £3 ± ½", "SÃO PAULO", "x²y"])
def test_western_text_is_read_as_windows_1252(read, text):
    assert read(f"prompt\n{text}\n".encode("cp1252"))[0].prompt == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("rows_before", [0, 300])
def test_a_lone_accent_is_read_wherever_it_stands(read, encoding, rows_before):
    text = f'{{"prompt": "{"x" * 1000}"}}\n' * rows_before + '{"prompt": "5 é", "answer": "4"}'
    assert read(text.encode(encoding), "t.jsonl")[-1].prompt == "5 é"


@pytest.mark.parametrize("column", ["messages", "prompt"])
def test_messages_read_the_same_from_json_and_from_a_cell(read, column):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "2+2?"}]
    files = {
        "t.jsonl": json.dumps({column: messages}),
        "t.csv": delimited([[column], [json.dumps(messages)]]),
        "pandas.csv": delimited([[column], [repr(messages)]]),
    }
    for name, content in files.items():
        assert [message.to_openai() for message in read(content, name)[0].prompt] == messages


@pytest.mark.parametrize(
    "fields",
    [
        {"choices": ["Paris", "1.50", "Rome", "Bern"]},
        {"Options": ["A) Paris", "B) 1.50", "C) Rome", "D) Bern"]},
        {"options": {"b": "1.50", "a": "Paris", "c": "Rome", "d": "Bern"}},
        {"choices": {"text": ["Paris", "1.50", "Rome", "Bern"], "label": ["A", "B", "C", "D"]}},
        {"A": "Paris", "B": "1.50", "C": "Rome", "D": "Bern", "E": ""},
        {"Option A": "Paris", "Option B": "1.50", "Option C": "Rome", "Option D": "Bern"},
    ],
)
def test_choices_are_shown_as_lettered_options(read, fields):
    fields = {"question": "Which?", **fields}
    cells = [value if isinstance(value, str) else json.dumps(value) for value in fields.values()]
    for task in (*read(json.dumps(fields), "t.jsonl"), *read(delimited([list(fields), cells]))):
        assert task.prompt == "Which?\n\nA. Paris\nB. 1.50\nC. Rome\nD. Bern"


def test_choices_join_the_last_user_message(read):
    (task,) = read('{"messages": [{"role": "user", "content": "Which?"}], "choices": [1.50, 2]}', "t.jsonl")
    assert task.prompt[0].content == "Which?\n\nA. 1.50\nB. 2"


def test_only_real_line_ends_end_a_row(read):
    prompt = "a\u2028b\x85c\x0cd\x00e"
    assert read(f"prompt\n{prompt}\n" + "plain row\n" * 99)[0].prompt == prompt
    line = json.dumps({"prompt": prompt}, ensure_ascii=False) + "\n"
    assert [task.prompt for task in read(line * 2, "t.jsonl")] == [prompt] * 2


def test_a_table_inside_a_prompt_is_not_taken_for_the_header(read):
    prompt = "Fill in:\n| id | input | expected |\nid,question,answer\n"
    assert [task.prompt for task in read(delimited([["prompt"], [prompt], ["next"]]))] == [prompt, "next"]


def test_quotes_in_an_unquoted_file_are_kept(read):
    assert read('prompt\tanswer\n"To be" is from?\tHamlet\n', "t.tsv")[0].prompt == '"To be" is from?'
    assert read('prompt,answer\nIs 5" long?,no\n')[0].prompt == 'Is 5" long?'


@settings(deadline=None, database=None)
@given(st.lists(st.lists(st.text('a ",;\t\n'), min_size=2, max_size=4), max_size=4), st.sampled_from(",;\t"))
def test_cells_are_split_as_the_csv_module_wrote_them(rows, delimiter):
    lines = enumerate(io.StringIO(delimited(rows, delimiter=delimiter)), 1)
    assert [split_row(number, line, lines, delimiter) for number, line in lines] == rows


def test_a_cell_of_many_megabytes_is_read_and_the_csv_module_is_left_alone(read):
    limit = csv.field_size_limit()
    prompt = 'word, "word" ' * 400_000 + "end"
    assert read(delimited([["prompt", "answer"], [prompt, "4"]]))[0].prompt == prompt
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("name", "header", "row"), [("t.csv", "prompt,answer\n", "%s,4\n"), ("t.jsonl", "", '{"prompt": "%s"}\n')]
)
def test_memory_does_not_grow_with_the_file(tmp_path, name, header, row):
    path = tmp_path / name
    path.write_text(header + row % ("x" * 4000) * 2000)
    next(read_tasks(path, Columns()))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_tasks(path, Columns())) == 2000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 8
    finally:
        tracemalloc.stop()

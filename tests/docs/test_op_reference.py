from docs import generate_ops
from skerry import ops


def test_the_op_reference_is_up_to_date():
    fresh = generate_ops.PAGE.read_text(encoding="utf-8") == generate_ops.page()

    assert fresh, "docs/ops.md is stale. Run `make docs`."


def test_an_entry_gives_the_signature_the_choices_and_the_result():
    entry = "\n".join(generate_ops.section_of(ops.center_crop.op))
    resize = "\n".join(generate_ops.section_of(ops.resize.op))

    assert "`center_crop(image, *, fraction=1.0)`" in entry
    assert "| `fraction` | parameter | number > 0 and ≤ 1 |" in entry
    assert "| result | image |" in entry
    assert '`"nearest"`, `"linear"`' in resize

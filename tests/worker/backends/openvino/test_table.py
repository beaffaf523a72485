from docs import generate_backends


def test_the_table_of_ops_by_backend_is_up_to_date():
    fresh = generate_backends.PAGE.read_text(encoding="utf-8") == generate_backends.page()

    assert fresh, "docs/backends.md is stale. Run `make docs`."

from benchmarks.load import hammer


def test_fifty_clients_at_once_get_no_error_and_all_their_jobs_finish(service, tmp_path):
    tally = hammer(service, tmp_path / "photos", clients=50, seconds=0)

    assert not tally.faults()
    assert len(set(tally.right)) == len(tally.accepted) == 50

"""Labels and late scores count on the fuller episode after an import and after a rebuild."""

import pytest
from durability.test_doctor import lose_database

from runreg.registry import doctor, import_paths

from support.otlp import episode, request, write_lines

FIRST, LATE, ROOT = episode(reward=0.0)
EARLY, FULLER = (f"{ROOT['traceId']}-{size}" for size in (2, 3))


@pytest.fixture
def grown(place, tmp_path_factory):
    """A file that has grown since its episode was imported and labelled."""
    path = tmp_path_factory.mktemp("source") / "traces.json"
    with place.open() as registry:
        import_paths(registry, write_lines(path, request([FIRST, ROOT])))
        registry.label(EARLY, {"reward": 1}, author="first")
    return write_lines(path, request([FIRST, ROOT]), request([LATE]))


def import_without_following(place, path, monkeypatch):
    with monkeypatch.context() as stopped, place.open() as registry:
        stopped.setattr("runreg.registry.ingest.importer.follow_fuller_episodes", lambda *_: None)
        import_paths(registry, path)
        assert registry.labels(FULLER) == []


def test_labels_and_scores_follow_into_a_grown_file(place, grown):
    with place.open() as registry:
        for _ in range(2):
            import_paths(registry, grown)
        assert registry.score(EARLY, metrics={"length": 3}).id == EARLY

        assert [label.number for label in registry.labels(FULLER)] == [1]
        assert registry.get_episode(FULLER).metrics == {"length": 3}
    assert place.execute("select count(*) from label_history") == [(2,)]
    assert doctor(place.root, place.db).findings == []


def test_the_next_import_completes_one_that_stopped_between_its_commits(place, grown, monkeypatch):
    import_without_following(place, grown, monkeypatch)
    with place.open() as registry:
        import_paths(registry, grown)

        assert [label.number for label in registry.labels(FULLER)] == [1]


@pytest.mark.parametrize("was_stopped", [False, True])
@pytest.mark.unmigrated
def test_a_rebuild_has_the_label_on_the_fuller_episode(place, grown, monkeypatch, was_stopped):
    if was_stopped:
        import_without_following(place, grown, monkeypatch)
    else:
        with place.open() as registry:
            import_paths(registry, grown)
    lose_database(place)

    assert doctor(place.root, place.db, rebuild=True).findings == []
    with place.open() as registry:
        assert [label.number for label in registry.labels(FULLER)] == [1]
    assert place.execute("select count(*) from label_history") == [(2,)]

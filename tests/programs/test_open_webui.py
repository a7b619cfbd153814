"""The real Open WebUI. Its server is slow to start, so each database gets one long story."""

import pytest

from tests.programs.open_webui import OpenWebUi
from tests.programs.support import (
    IDLE,
    LIVE,
    REMEMBERED,
    assert_every_table_is_accounted_for,
    found_by_the_doctor,
    on,
    sweep_restore_and_erase,
)

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@on("open-webui", "vectors", "sqlite")
def test_open_webui(site, tmp_path):
    with OpenWebUi(tmp_path, site.url) as program:
        program.start()
        section = found_by_the_doctor(site) + f'files_at = "file://{program.uploads}"\n'
        assert_every_table_is_accounted_for(site, section, "alembic_version config config_old")
        vectors = program.has_vectors

        sweep_restore_and_erase(
            site,
            program,
            section,
            written_to="chat chat_message feedback file" + " document_chunk" * vectors,
            remembered_in="chat tag folder note file message message_reaction calendar calendar_event"
            + " memory document_chunk" * vectors,
            owners=[program.add_user(name) for name in ("ann", "bob")],
            redacts=True,
        )

        uploaded = {file.read_text() for file in program.uploads.iterdir()}
        assert (len(uploaded), uploaded & {IDLE, LIVE, REMEMBERED}) == (2, set())

"""Which names are spellings of each other."""

import pytest

from ebbtide_store.names import fold, same_name

UUID = "0b9e6d1c-7a52-4c0e-9f3d-5a1b2c3d4e5f"
SPELLINGS = [
    ["acme", "ACME", " Acme\t\r\n", "ac\u200bme", "\ufeffacme\u00a0", "\uff41\uff43\uff4d\uff45", '"acme"'],
    ["café", "cafe\u0301", "CAFÉ", "cafe"],
    ["straße", "STRASSE", "STRA\u1e9eE"],
    ["istanbul", "İSTANBUL", "\u0131stanbul"],
    ["οδός", "ΟΔΟΣ"],
    ["한글", "\u1112\u1161\u11ab\u1100\u1173\u11af"],
    ["o'neil & co", "O\u2019Neil  &\u00a0Co"],
    ["team-12", "team\u201312", "Team\u201112"],
    ["ann@example.test", "<Ann@Example.test>"],
    [UUID, UUID.upper(), UUID.replace("-", ""), f"{{{UUID}}}", f"URN:UUID:{UUID}"],
    ["7", "007", "+7", "7.0"],
    ["0", "000"],
    *([name] for name in ("p", "p_", "p%", "p'", "p.", "team-13", "team_12", "team12", "70", "-7", "7.5")),
    *([name] for name in ("张三", "李四", "ac me", "00000000-0000-0000-0000-000000000007")),
]


@pytest.mark.parametrize("spellings", SPELLINGS, ids=lambda each: ascii(each[0]))
def test_the_spellings_of_a_name_fold_alike(spellings):
    assert all(same_name(each, spellings[0]) for each in spellings)
    assert fold(fold(spellings[0])) == fold(spellings[0])


def test_different_names_stay_apart():
    assert len({fold(spellings[0]) for spellings in SPELLINGS}) == len(SPELLINGS)

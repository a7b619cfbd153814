"""`part_of`: a chat in one layout and its agent's thread in another are one conversation."""

"""Placing and releasing holds, and telling the operator what each really covers."""

"""Jobs and refusals as a person's browser gets them: another wording of the same replies."""

from longrun.http.pages.serving import Pages
from longrun.http.pages.wording import Page

__all__ = ["Page", "Pages"]

"""What the response model keeps apart for each place on a site that shows lists.

An e-mail earns a hundredth of what a home page does, and a footer's last place is never seen. So each
placement has its own level, examination and alarm, and its low level counts against no item.
"""

from dataclasses import dataclass, field

from streamrep.recommender.model.outages import Outages
from streamrep.recommender.model.response.baseline import Baseline
from streamrep.recommender.model.response.examination import Examination


@dataclass(slots=True, eq=False)
class PlacementModel:
    name: str | None = None
    baseline: Baseline = field(default_factory=Baseline)
    examination: Examination = field(default_factory=Examination)
    outages: Outages = field(default_factory=Outages)

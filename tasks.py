from lab.tasks import add_to
from llamaops.cli import collection

namespace = add_to(collection())

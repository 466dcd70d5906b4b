"""The demo's MCP tools, served at POST /mcp."""

from longrun.demo.fields import Export
from longrun.demo.policy import EXPORT
from longrun.mcp import Tool

TOOLS = [
    Tool(
        "export_leads",
        EXPORT,
        "Export sales leads as CSV. Each lead that the account does not have yet costs a credit.",
        arguments=Export,
    ),
    Tool("list_integrations", "GET /api/v1/integrations", "List the account's connected CRMs."),
    Tool("connect_integration", "POST /api/v1/integrations/{crm}/connect", "Connect a CRM."),
]

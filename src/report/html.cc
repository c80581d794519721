#include "report/html.h"

#include <fmt/format.h>

namespace headrace::report {
namespace {

constexpr std::string_view kStyle = R"(
:root{color-scheme:light dark;--ink:#1c2330;--soft:#5b6575;--rule:#d9dee6;--paper:#fff;
--panel:#f5f7fa;--good:#18794e;--bad:#c22f2f;--c0:#2166b8;--c1:#d9730d;--c2:#7a4fb5}
@media(prefers-color-scheme:dark){:root{--ink:#e4e8ee;--soft:#9ba5b4;--rule:#38404d;--paper:#14181f;
--panel:#1d232c;--good:#56c596;--bad:#ff8585;--c0:#6cb0ff;--c1:#ffab57;--c2:#c3a1f5}}
body{font:15px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:66rem;
margin:0 auto;padding:1.5rem 1rem 4rem}
h1{margin:0;font-size:1.6rem}h2{margin:2.2rem 0 .7rem;border-bottom:1px solid var(--rule)}
p,li,td,h3{overflow-wrap:anywhere}.soft,.advice{color:var(--soft)}
ol{list-style:none;padding:0}ol p{margin:.25rem 0 0}
li{margin:.35rem 0;padding:.45rem .8rem;border-left:4px solid var(--good);background:var(--panel)}
li.fault{border-color:var(--bad)}li .answer{color:var(--good)}
li.fault .answer{color:var(--bad);font-weight:600}
.tiles,.plots{display:grid;gap:1rem;margin:1rem 0}
.tiles{grid-template-columns:repeat(auto-fit,minmax(8.5rem,1fr));color:var(--soft)}
.tiles b{display:block;font-size:1.4rem;color:var(--ink)}
.plots{grid-template-columns:repeat(auto-fill,minmax(min(26rem,100%),1fr))}
figure{margin:0}figcaption{font-weight:600}figcaption span{font-weight:400;margin-left:.8rem}
svg{width:100%;height:auto}svg text{font-size:11px;fill:var(--soft)}svg line{stroke:var(--rule)}
svg path{fill:none;stroke:currentColor;stroke-width:2;stroke-linecap:round;stroke-linejoin:round}
svg rect{fill:currentColor}.c0{color:var(--c0)}.c1{color:var(--c1)}.c2{color:var(--c2)}
.wide{overflow-x:auto;margin:1rem 0}
table{border-collapse:collapse;font-size:.88rem;font-variant-numeric:tabular-nums;width:100%}
th,td{padding:.25rem .5rem;border-bottom:1px solid var(--rule);text-align:right;white-space:nowrap}
th{color:var(--soft);font-weight:600}.text{text-align:left}td.text{white-space:normal;min-width:5rem}
pre{background:var(--panel);padding:.8rem;white-space:pre-wrap;overflow-wrap:anywhere;font-size:.8rem}
)";

}  // namespace

std::string escape(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (const char c : text) {
    if (c == '&' || c == '<' || c == '>' || c == '"' || c == '\'')
      result += fmt::format("&#{};", static_cast<int>(c));
    else
      result += c;
  }
  return result;
}

std::string prose(std::string_view text) {
  std::string result;
  for (;;) {
    const size_t open = text.find('`');
    const size_t close = open == std::string_view::npos ? open : text.find('`', open + 1);
    if (close == std::string_view::npos) return result + escape(text);
    result += fmt::format("{}<code>{}</code>", escape(text.substr(0, open)),
                          escape(text.substr(open + 1, close - open - 1)));
    text.remove_prefix(close + 1);
  }
}

std::string table(const std::vector<std::vector<std::string>>& rows, size_t text_columns) {
  std::string result = R"(<div class="wide"><table>)";
  for (const auto& row : rows) {
    result += "<tr>";
    for (size_t column = 0; column < row.size(); ++column) {
      result += fmt::format("<{0}{1}>{2}</{0}>", &row == rows.data() ? "th" : "td",
                            column < text_columns ? R"( class="text")" : "", escape(row[column]));
    }
    result += "</tr>\n";
  }
  return result + "</table></div>\n";
}

std::string document(std::string_view title, std::string_view body) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}</title><style>{}</style></head>
<body>
{}</body></html>
)",
                     escape(title), kStyle, body);
}

}  // namespace headrace::report

"""The page's style sheet."""

STYLE = """
:root{color-scheme:light dark;--page:#f5f6f8;--card:#fff;--ink:#1b2030;--soft:#656d80;--line:#e1e4ea;--accent:#3a6fe0}
@media(prefers-color-scheme:dark){:root{--page:#14161c;--card:#1e212a;--ink:#e8eaf0;--soft:#9aa2b5;--line:#303542}}
*{box-sizing:border-box}
body{margin:0 auto;max-width:1280px;padding:24px 28px 40px;background:var(--page);color:var(--ink);
 font:14px/1.45 system-ui,sans-serif;overflow-wrap:anywhere}
h1{margin:0;font-size:24px}
h2{margin:24px 0 10px;font-size:18px}
h2 small{margin-left:10px;font-size:14px;font-weight:400}
h3{margin:0 0 10px;font-size:13px}
p{margin:4px 0 0}
p,small,th,figcaption span{color:var(--soft)}
figure,.chart{margin:0;min-width:0;background:var(--card);border:1px solid var(--line);border-radius:8px;
 overflow:hidden}
.cards{display:grid;grid-template-columns:repeat(auto-fill,minmax(250px,1fr));gap:12px}
.cards:has(.slices){grid-template-columns:repeat(auto-fill,minmax(min(100%,380px),1fr))}
.frame{display:flex;align-items:center;justify-content:center;aspect-ratio:4/3;background:#20242e;overflow:hidden}
.picture{position:relative;flex:none;width:min(100%,var(--ratio)*75%);aspect-ratio:var(--ratio)}
.picture img{position:absolute;width:100%;height:100%}
.pixelated{image-rendering:pixelated}
.slices{display:grid;grid-template-columns:repeat(3,1fr);gap:2px}
.slices .frame{aspect-ratio:1}
.slices .picture{width:min(100%,var(--ratio)*100%)}
.box{position:absolute;border:1.5px solid var(--colour)}
.box span{position:absolute;left:-1.5px;bottom:100%;max-width:160px;padding:0 4px;background:var(--colour);color:#000;
 font-size:10px;font-weight:600;line-height:14px}
.box .inside{top:0;bottom:auto}
.box:hover{z-index:1}
.box:not(:hover) .quiet{display:none}
.point{position:absolute;width:6px;height:6px;margin:-3px;border:1px solid #000;border-radius:50%;background:#ffe94a}
figcaption{padding:7px 10px 8px;font-size:12px}
figcaption *{display:block}
figcaption b,.box span,.bars span,.legend span{overflow:hidden;white-space:nowrap;text-overflow:ellipsis}
.charts{display:grid;grid-template-columns:repeat(auto-fit,minmax(280px,1fr));gap:12px;margin-top:12px}
.chart{display:flex;flex-direction:column;padding:12px 14px;font-size:12px}
.bars{display:grid;grid-template-columns:fit-content(40%) 1fr auto;gap:3px 10px;align-items:center}
.bars i{display:block;height:10px;min-width:2px;border-radius:2px}
.bars small{text-align:right}
.legend{display:grid;grid-template-columns:repeat(auto-fill,minmax(150px,1fr));gap:3px 18px}
.legend div{display:flex;align-items:center;gap:6px}
.legend i{flex:none;width:12px;height:12px;border:1px solid var(--line);border-radius:3px}
.legend span{flex:1}
.columns{display:flex;flex:1;align-items:end;gap:3px;min-height:80px;
 border-bottom:1px solid var(--line)}
.columns i:only-child{flex:0 0 60px;margin:0 auto}
.columns i{flex:1;min-height:2px;background:var(--accent);border-radius:2px 2px 0 0}
.columns .none{min-height:0}
.axis{display:flex;justify-content:space-between}
.axis small:only-child{margin:auto}
.ledger{margin-top:12px}
table{margin-top:6px;border-collapse:collapse}
th,td{padding:4px 14px 4px 0;border-top:1px solid var(--line);text-align:left;vertical-align:top}
tr>:not(:last-child){width:1%;white-space:nowrap}
th{font-weight:400}
.skipped{color:#d4452e}
footer{margin-top:24px;font-size:12px}
"""

// The layout of article.pdf, whose content is JSON from writers/pdf.py. It uses only Typst's
// embedded fonts.
#let article = json(bytes(sys.inputs.article))
#let element-names = article.body.map(element => element.at("name", default: ""))
#let (blue, grey) = (rgb("#005a8e"), rgb("#555555"))
#let tones = (
  good: (rgb("#00543d"), rgb("#d6f2e8")),
  mixed: (rgb("#6b4700"), rgb("#ffecbd")),
  bad: (rgb("#8a3300"), rgb("#ffdfcc")),
  muted: (rgb("#4a4a4a"), rgb("#ececec")),
)

#set document(title: article.title, date: none)
#set page(paper: "a4", margin: (x: 2.1cm, top: 1.9cm, bottom: 2.1cm), numbering: "1")
#set text(font: "Libertinus Serif", size: 10pt, lang: "en", region: "gb")
#set par(justify: true, leading: 0.55em, spacing: 0.85em)
#show raw: set text(size: 1.02em)
#show heading: set block(above: 1.3em, below: 0.7em)
#show heading.where(level: 1): set text(size: 12.5pt)
#show heading.where(level: 2): set text(size: 10.5pt)

#let render-markup(spans) = for span in spans {
  if span.style == "strong" { strong(span.text) }
  else if span.style == "emphasis" { emph(span.text) }
  else if span.style == "code" { raw(span.text) }
  else if span.style == "link" and span.target in element-names {
    link(label(span.target), text(fill: blue, span.text))
  } else { span.text }
}

#let render-anchor(element) = [#metadata(none)#label(element.name)]
#let render-caption(element, body) = block(width: 100%, sticky: element.kind == "table", spacing: 0.7em, {
  set text(size: 0.9em)
  set align(left)
  [#render-anchor(element)#strong(element.label + ".") #body]
})

// A note follows the text of a prose cell, and is below a number.
#let render-cell(entry, is-prose) = {
  if entry.tone in tones and entry.text != "–" {
    let (foreground, background) = tones.at(entry.tone)
    box(fill: background, radius: 2pt, inset: (x: 2pt), outset: (y: 2.2pt), text(fill: foreground, strong(entry.text)))
  } else { entry.text }
  if entry.note != "" {
    if is-prose { [ ] } else { linebreak() }
    text(fill: grey, size: 0.92em, if is-prose and entry.note.len() < 26 { box(entry.note) } else { entry.note })
  }
}

#let render-table(element) = {
  let column-count = element.columns.len()
  render-caption(element, element.caption)
  set text(size: 0.88em)
  set par(justify: false, leading: 0.5em)
  let render-row(entries) = if entries.first().tone == "heading" {
    (table.cell(colspan: column-count, fill: rgb("#f3f3f3"), strong(entries.first().text)),)
  } else { entries.map(entry => table.cell(breakable: false, render-cell(entry, element.prose))) }
  table(
    columns: if element.widths == () { (auto,) + (1fr,) * (column-count - 1) } else { element.widths.map(width => width * 1fr) },
    align: (x, _) => if element.prose or x == 0 { left } else { right },
    stroke: (_, y) => (top: if y <= 1 { 0.6pt } else { 0.25pt + luma(205) }),
    inset: (x: 4pt, y: 0.4em),
    table.header(..element.columns.map(strong)),
    ..element.rows.map(render-row).flatten(),
    table.hline(stroke: 0.6pt),
  )
}

#let render-figure(element) = {
  let panels = element.panels.map(panel => image("/figures/" + panel.name + ".svg", alt: panel.alt, width: 100%))
  grid(columns: (49%,) * calc.min(panels.len(), 2), column-gutter: 2%, row-gutter: 0.3em, ..panels)
  render-caption(element, render-markup(element.caption))
}

// No float may precede the title.
#let place-float(body) = context place(if here().page() == 1 { bottom } else { top }, float: true, clearance: 1.2em, block(width: 100%, body))

#let render-element(element, can-float) = {
  if element.kind == "prose" { par(render-markup(element.text)) }
  else if element.kind == "section" {
    // Each float stays in the section of its text.
    place.flush()
    [#heading(level: element.depth, element.title)#label(element.name)]
  }
  else if element.kind == "figure" {
    let body = align(center, render-figure(element))
    if can-float { place-float(body) } else { block(breakable: false, body) }
  }
  else if element.kind == "table" {
    // A float cannot break across pages, so a table taller than a page is placed inline.
    context if can-float and measure(render-table(element), width: 16.8cm).height < 24cm { place-float(render-table(element)) }
    else { block(above: 1.2em, below: 1.2em, render-table(element)) }
  }
  else {
    set text(size: 0.88em)
    set par(justify: false)
    block(spacing: 0.6em, grid(columns: (2.2em, 1fr), [#render-anchor(element)\[#element.label\]], render-markup(element.text)))
  }
}

#block(below: 0.9em, par(justify: false, leading: 0.45em, text(size: 15.5pt, strong(article.title))))
#par(justify: false, text(fill: grey, article.lead))
#for notice in article.notices {
  block(width: 100%, fill: rgb("#fff6e0"), inset: 0.5em, spacing: 0.5em, text(size: 0.9em, notice))
}
// A section without text has its tables and figures inline.
#let has-text = false
#for element in article.body {
  has-text = element.kind == "prose" or (has-text and element.kind != "section")
  render-element(element, has-text)
}

// Package page holds the read-only page for operators. It has no data of its own: its script reads the JSON API.
package page

import (
	"crypto/sha256"
	_ "embed" // for the sources
	"encoding/base64"
	"strings"
	"sync"
)

var (
	//go:embed page.html
	skeleton string
	//go:embed page.css
	styles string
	//go:embed script/text.js
	textJS string
	//go:embed script/api.js
	apiJS string
	//go:embed script/more.js
	moreJS string
	//go:embed script/search.js
	searchJS string
	//go:embed script/listing.js
	listingJS string
	//go:embed script/targets.js
	targetsJS string
	//go:embed script/workloads.js
	workloadsJS string
	//go:embed script/calendar.js
	calendarJS string
	//go:embed script/explain.js
	explainJS string
	//go:embed script/question.js
	questionJS string
	//go:embed script/main.js
	mainJS string
)

// Document returns the page, which loads nothing else, and the Content-Security-Policy to serve it with.
// The caller must not change the bytes.
func Document() (html []byte, contentSecurityPolicy string) { return assembled() }

var assembled = sync.OnceValues(func() ([]byte, string) {
	// The scripts become one module, and share its scope.
	style, script := inline(styles), inline(textJS, apiJS, moreJS, searchJS, listingJS, targetsJS, workloadsJS, calendarJS, explainJS, questionJS, mainJS)
	html := strings.NewReplacer(
		"<style></style>", "<style>"+style+"</style>",
		"<script></script>", `<script type="module">`+script+"</script>",
	).Replace(skeleton)
	return []byte(html), strings.Join([]string{
		"default-src 'none'", "connect-src 'self'", "frame-ancestors 'none'", "base-uri 'none'", "form-action 'none'",
		"style-src " + hash(style), "script-src " + hash(script),
		// With no policy allowed, the browser refuses to parse any string as markup.
		"require-trusted-types-for 'script'", "trusted-types 'none'",
	}, "; ")
})

// inline joins sources with the line ends that a browser hashes, whatever the checkout has.
func inline(sources ...string) string {
	return strings.ReplaceAll(strings.Join(sources, "\n"), "\r\n", "\n")
}

func hash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

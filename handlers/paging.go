package handlers

import (
	"encoding/base64"
	"iter"
	"math"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/berth/berth/openapi"
)

// cursor is the content of a continue token. It holds the sort key of the next page's
// first item, so it stays good on any replica and whatever is added or removed.
type cursor[Key any] struct {
	// List keeps the token of one listing from being taken by another.
	List string `json:"list"`
	From *Key   `json:"from"`
}

// page is a request for a part of a listing.
type page[Key any] struct {
	list string
	// from is the zero key on the first page.
	from      Key
	continues bool
	limit     int
}

func pageOf[Key any](r *http.Request, list string) (page[Key], error) {
	p, query := page[Key]{list: list, limit: math.MaxInt}, r.URL.Query()
	if query.Has("limit") {
		var err error
		p.limit, err = strconv.Atoi(query.Get("limit"))
		if err != nil || p.limit < 1 {
			return p, &openapi.FieldError{Field: "limit", Reason: "must be a whole number, at least 1"}
		}
	}
	if token := query.Get("continue"); token != "" {
		var c cursor[Key]
		data, err := base64.RawURLEncoding.DecodeString(token)
		if err != nil || json.Unmarshal(data, &c) != nil || c.List != list || c.From == nil {
			return p, &openapi.FieldError{Field: "continue", Reason: "is not a token from this listing"}
		}
		p.from, p.continues = *c.From, true
	}
	return p, nil
}

// listAnswer fills a page from the items that start at its key.
func listAnswer[Key, Item any](p page[Key], items iter.Seq2[Key, Item]) (answer, error) {
	var list openapi.List[Item]
	for key, item := range items {
		if len(list.Items) == p.limit {
			token, err := json.Marshal(cursor[Key]{p.list, &key})
			if err != nil {
				return answer{}, err
			}
			list.Continue = base64.RawURLEncoding.EncodeToString(token)
			break
		}
		list.Items = append(list.Items, item)
	}
	return jsonAnswer(http.StatusOK, list)
}

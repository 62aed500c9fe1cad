package fleet

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	maxResourceNames = 256
	maxQuantityText  = 64
	maxExponent      = 99
)

var (
	maxWhole = resource.NewQuantity(maxAmount, resource.DecimalSI)
	maxMilli = resource.NewMilliQuantity(maxAmount, resource.DecimalSI)
)

// ResourcesOf converts a Kubernetes resource list. It cannot fail, since the
// API server has accepted the list: fractions of a unit round up, as they do in
// kube-scheduler, and amounts beyond 2^62 units are clamped.
func ResourcesOf(list corev1.ResourceList) Resources {
	amounts := make([]amount, 0, len(list))
	for name, quantity := range list {
		value, _ := unitsOf(string(name), quantity)
		amounts = append(amounts, amountOf(string(name), value))
	}
	slices.SortFunc(amounts, compareNames)
	return Resources{amounts}
}

// ParseQuantity parses a Kubernetes quantity. Unlike resource.ParseQuantity it
// refuses exponents such as 1e-999999999, which take minutes to round.
func ParseQuantity(text string) (resource.Quantity, error) {
	if len(text) > maxQuantityText {
		return resource.Quantity{}, fmt.Errorf("a quantity has at most %d characters", maxQuantityText)
	}
	if i := strings.LastIndexAny(text, "eE"); i >= 0 {
		if exponent, _ := strconv.ParseInt(text[i+1:], 10, 64); exponent > maxExponent || exponent < -maxExponent {
			return resource.Quantity{}, fmt.Errorf("the exponent of %q is out of range", text)
		}
	}
	quantity, err := resource.ParseQuantity(text)
	// Kubernetes reads a suffix without a number, such as "m", as 0.
	if err != nil || !strings.ContainsAny(text, "0123456789") {
		return resource.Quantity{}, fmt.Errorf("%q is not a quantity such as 2, 0.5, 500m or 4Gi", text)
	}
	return quantity, nil
}

// unitsOf returns a quantity in its resource's unit, and whether it is in range.
func unitsOf(name string, quantity resource.Quantity) (int64, bool) {
	limit, scale := maxWhole, resource.Scale(0)
	if isMilli(name) {
		limit, scale = maxMilli, resource.Milli
	}
	switch {
	case quantity.Sign() < 0:
		return 0, false
	case quantity.Cmp(*limit) > 0:
		return maxAmount, false
	}
	return quantity.ScaledValue(scale), true
}

// isMilli also knows the names that a ResourceQuota gives to CPU.
func isMilli(name string) bool {
	return name == CPU || name == "requests.cpu" || name == "limits.cpu"
}

// CountsBytes reports whether a resource, such as memory, is measured in bytes.
func CountsBytes(name string) bool {
	return strings.Contains(name, "memory") || strings.Contains(name, "storage") || strings.Contains(name, "hugepages")
}

func parseAmount(name, text string) (amount, error) {
	quantity, err := ParseQuantity(text)
	if err != nil {
		return amount{}, err
	}
	value, inRange := unitsOf(name, quantity)
	switch {
	case quantity.Sign() < 0:
		return amount{}, fmt.Errorf("%s is negative", text)
	case !inRange:
		return amount{}, fmt.Errorf("%s is more than the limit of %s", text, formatAmount(name, maxAmount))
	case (name == Pods || strings.Contains(name, "/")) && quantity.CmpInt64(value) != 0:
		return amount{}, fmt.Errorf("%s is not a whole number, and this resource cannot be divided", text)
	}
	return amountOf(name, value), nil
}

func formatAmount(name string, value int64) string {
	switch {
	case isMilli(name):
		return resource.NewMilliQuantity(value, resource.DecimalSI).String()
	case value%1024 == 0 && CountsBytes(name):
		return resource.NewQuantity(value, resource.BinarySI).String()
	}
	return strconv.FormatInt(value, 10)
}

// ParseResources reads a list such as "cpu=500m,nvidia.com/gpu=8".
func ParseResources(text string) (Resources, error) {
	var r Resources
	if text == "" {
		return r, nil
	}
	for pair := range strings.SplitSeq(text, ",") {
		name, quantity, found := strings.Cut(strings.TrimSpace(pair), "=")
		if !found {
			return Resources{}, fmt.Errorf("%q is not of the form NAME=QUANTITY", pair)
		}
		if err := r.parse(name, quantity); err != nil {
			return Resources{}, fmt.Errorf("%s: %w", name, err)
		}
	}
	return r, nil
}

// parse adds an amount that a user wrote.
func (r *Resources) parse(name, text string) error {
	if len(validation.IsQualifiedName(name)) > 0 {
		return fmt.Errorf("%.80q is not a resource name such as cpu or nvidia.com/gpu", name)
	}
	if len(r.amounts) == maxResourceNames {
		return fmt.Errorf("a list has at most %d resources", maxResourceNames)
	}
	return r.restore(name, text)
}

// restore adds an amount of any name, since a watched source can bring names that no user may write.
func (r *Resources) restore(name, text string) error {
	a, err := parseAmount(name, text)
	if err != nil {
		return err
	}
	if _, repeated := r.Lookup(name); repeated {
		return errors.New("is given twice")
	}
	r.accumulate(Resources{[]amount{a}}, 1)
	return nil
}

// String returns the form that [ParseResources] reads.
func (r Resources) String() string {
	pairs := make([]string, len(r.amounts))
	for i, a := range r.amounts {
		pairs[i] = a.name() + "=" + formatAmount(a.name(), a.value)
	}
	return strings.Join(pairs, ",")
}

// MarshalJSON writes an object of quantity strings. A saturated sum is written
// as the largest amount that can be read back.
func (r Resources) MarshalJSON() ([]byte, error) {
	out := append(make([]byte, 0, 32*len(r.amounts)+2), '{')
	for i, a := range r.amounts {
		if i > 0 {
			out = append(out, ',')
		}
		named, err := jsontext.AppendQuote(out, a.name())
		if err != nil {
			return nil, err
		}
		out = append(append(append(named, ':', '"'), formatAmount(a.name(), min(a.value, maxAmount))...), '"')
	}
	return append(out, '}'), nil
}

// UnmarshalJSON reads an object of quantities, given as strings or numbers.
func (r *Resources) UnmarshalJSON(data []byte) error {
	return r.UnmarshalJSONFrom(jsontext.NewDecoder(strings.NewReader(string(data))))
}

// UnmarshalJSONFrom is the streaming form of UnmarshalJSON. On an error the
// decoder still points at the quantity that caused it.
func (r *Resources) UnmarshalJSONFrom(dec *jsontext.Decoder) error { return r.decode(dec, r.parse) }

// Restore reads whatever [Resources.MarshalJSON] wrote. Unlike UnmarshalJSONFrom, it puts no limit on the names.
func (r *Resources) Restore(dec *jsontext.Decoder) error { return r.decode(dec, r.restore) }

func (r *Resources) decode(dec *jsontext.Decoder, add func(name, text string) error) error {
	*r = Resources{}
	open, err := dec.ReadToken()
	if err != nil || open.Kind() == 'n' {
		return err
	}
	if open.Kind() != '{' {
		return errors.New(`must be an object of quantities such as {"cpu": "500m"}`)
	}
	for {
		key, err := dec.ReadToken()
		if err != nil || key.Kind() == '}' {
			return err
		}
		name := key.String()
		value, err := dec.ReadToken()
		if err != nil {
			return err
		}
		if kind := value.Kind(); kind != '"' && kind != '0' {
			return errors.New("must be a quantity, as a string or a number")
		}
		if err := add(name, value.String()); err != nil {
			return err
		}
	}
}

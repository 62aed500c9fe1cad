package app

import (
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth/berth/fleet"
)

// amountsCell lists resources as [amountCell] rounds them.
func amountsCell(resources fleet.Resources) string {
	if resources.IsZero() {
		return "-"
	}
	var pairs []string
	for name := range resources.All() {
		pairs = append(pairs, name+"="+amountCell(resources, name))
	}
	return strings.Join(pairs, ",")
}

// amountCell rounds bytes to a tenth of their unit, since a real node has the likes of 128900123Ki.
func amountCell(resources fleet.Resources, name string) string {
	amount := resources.Get(name)
	if name == fleet.CPU {
		return resource.NewMilliQuantity(amount, resource.DecimalSI).String()
	}
	if amount < 1024 || !fleet.CountsBytes(name) {
		return strconv.FormatInt(amount, 10)
	}
	scaled, units := float64(amount)/1024, "KMGTPE"
	for scaled >= 1024 {
		scaled, units = scaled/1024, units[1:]
	}
	return strconv.FormatFloat(math.Round(scaled*10)/10, 'f', -1, 64) + units[:1] + "i"
}

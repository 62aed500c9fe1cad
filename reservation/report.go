package reservation

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/berth/berth/fleet"
)

// PutReport stores a target's report. A nil report removes the target. It leaves the
// target's reservations as they are; [Tx.Settle] ends those that the report shows running.
//
// A report may take 64 MiB once compressed. If it is large, [Ledger.Update] runs its
// function once more, and that must put an equal report again.
func (tx *Tx) PutReport(target string, report *fleet.Report) {
	rec := tx.upload.recordFor(target, report)
	for _, part := range tx.editor.next.reportParts[target].records(target) {
		tx.write(part) // without a value, this deletes it
	}
	for _, part := range rec.parts.records(target) {
		part.keepUploaded = true
		tx.write(part)
	}
	tx.write(rec)
}

// recordFor returns the record of a report, with the value that was prepared for it, if any.
func (u *upload) recordFor(target string, report *fleet.Report) reportRecord {
	if u == nil {
		return reportRecord{target: target, value: report, mayUpload: true}
	}
	i := slices.IndexFunc(u.reports, func(r reportRecord) bool { return r.target == target && reflect.DeepEqual(r.value, report) })
	if i < 0 {
		return reportRecord{target: target, value: report}
	}
	return u.reports[i]
}

// reportRecord is a pushed report. Its key holds either the report, or the name of its parts.
type reportRecord struct {
	target string
	value  *fleet.Report
	// parts is zero unless the report is split.
	parts partList
	// encoded, if set, is the key's value.
	encoded []byte
	// mayUpload makes encode fail with errUploadFirst for a large report.
	mayUpload bool
}

func (r reportRecord) path() string { return pathOf(targets, r.target) }

func (r reportRecord) minFormat() int {
	if r.parts.count > 0 {
		return format2
	}
	return format1
}

func (r reportRecord) encode() ([]byte, error) {
	switch {
	case r.parts.count > 0:
		return r.parts.encode(), nil
	case r.encoded != nil:
		return r.encoded, nil
	case r.value == nil || !r.mayUpload:
		return encode(r.value)
	}
	plain, err := marshalUpTo(r.value, uploadAbove)
	if errors.Is(err, errOverLimit) {
		return nil, errUploadFirst
	}
	if err != nil {
		return nil, err
	}
	return compress(plain, maxValueBytes)
}

func (r reportRecord) apply(e *editor) record {
	e.reportsChanged = true
	return reportRecord{target: r.target, value: e.fleet.SetReport(r.target, r.value), parts: e.setReportParts(r.target, r.parts)}
}

// partList names the parts of a split report. It is stored as "parts UPLOAD COUNT".
type partList struct {
	upload string
	count  int
}

const partListPrefix = "parts "

func (p partList) encode() []byte {
	return fmt.Appendf(nil, "%s%s %d", partListPrefix, p.upload, p.count)
}

func isPartList(value []byte) bool { return bytes.HasPrefix(value, []byte(partListPrefix)) }

func decodePartList(value []byte) (partList, error) {
	var p partList
	_, err := fmt.Sscanf(string(value), partListPrefix+"%s %d", &p.upload, &p.count)
	if err != nil || p.count < 1 || p.count > maxParts {
		return partList{}, fmt.Errorf("%.80q is not a list of parts", value)
	}
	return p, nil
}

// records returns the parts in order, without their values.
func (p partList) records(target string) []partRecord {
	parts := make([]partRecord, p.count)
	for i := range parts {
		parts[i] = partRecord{target: target, upload: p.upload, index: strconv.Itoa(i)}
	}
	return parts
}

// partRecord is one piece of a split report's compressed JSON. The mirror does not keep it.
type partRecord struct {
	target, upload, index string
	value                 []byte
	// keepUploaded makes a write keep the value that is in the store, and take its lease off.
	keepUploaded bool
}

func (r partRecord) path() string            { return pathOf(reportParts, r.target, r.upload, r.index) }
func (partRecord) minFormat() int            { return format2 }
func (r partRecord) encode() ([]byte, error) { return r.value, nil }
func (r partRecord) apply(*editor) record    { return r }
